"""Multibody dynamics at compiled speed."""
