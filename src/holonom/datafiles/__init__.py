"""Text and tables of numbers, read as people save them. Models and measurements both use this."""
