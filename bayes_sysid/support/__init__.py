"""Errors, limits, progress and threads: what every layer needs."""
