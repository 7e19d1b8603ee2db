"""Small vectors on numbers or symbols, and sparse factorisations. No physics."""
