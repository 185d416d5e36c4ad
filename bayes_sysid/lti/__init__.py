"""Filters, polynomials and responses. No statistics."""
