"""Sums of modes."""
