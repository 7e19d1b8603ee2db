"""From the pose as written to a start that meets the joints."""
