"""MuJoCo's MJCF files."""
