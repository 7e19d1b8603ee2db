"""The kinds of joint, a file to each."""
