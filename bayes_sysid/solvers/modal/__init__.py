"""Sums of modes: a likelihood that is cheap to change by one mode, and the jumps between them."""
