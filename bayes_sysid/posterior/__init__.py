"""The one result type, its responses and its validation."""
