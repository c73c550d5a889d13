"""State in Redis: claims, checkpoints and cached results."""
