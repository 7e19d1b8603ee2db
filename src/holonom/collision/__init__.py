"""From shapes to contact points."""
