"""Switches during a run: which side each is on, sliding, and what is known ahead of a step."""
