"""The kinds of force, a file to each."""
