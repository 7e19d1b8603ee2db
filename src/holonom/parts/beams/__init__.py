"""Beams: their keys, their sections, the mesh that they become, and the law of an element."""
