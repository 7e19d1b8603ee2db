"""The kinds of shape, a file to each."""
