"""A problem as a PyMC model, and NUTS on it. Nothing else in `inference` imports PyMC."""
