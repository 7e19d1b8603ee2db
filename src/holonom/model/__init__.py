"""What the user describes, as validated data."""
