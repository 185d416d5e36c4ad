"""Draws the arrays that it is handed. No statistics."""
