"""The kinds of constraint, a file to each."""
