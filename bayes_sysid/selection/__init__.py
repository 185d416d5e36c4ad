"""Averaging over models and comparing them."""
