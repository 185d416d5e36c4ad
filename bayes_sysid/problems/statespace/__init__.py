"""State-space models, black and grey."""
