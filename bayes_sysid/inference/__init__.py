"""Optimisation, numerical integration and NUTS, for any problem that follows the protocol."""
