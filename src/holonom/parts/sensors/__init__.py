"""The kinds of sensor, a file to each."""
