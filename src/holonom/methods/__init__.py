"""Steppers, a file to a family."""
