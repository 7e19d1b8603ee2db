"""Contact points and stops as rows, and the solvers that find their forces."""
