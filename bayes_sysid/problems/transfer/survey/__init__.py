"""What a running plant does to its record, found once and in one way for every family."""
