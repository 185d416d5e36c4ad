"""Likelihoods, estimators and their gradients: arrays in, arrays out."""
