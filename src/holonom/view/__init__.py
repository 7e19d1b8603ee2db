"""Pictures: scenes, the live view, replays and films."""
