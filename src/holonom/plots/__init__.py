"""Figures of columns."""
