"""Integration and optimisation, for any model that is given as a `Problem`."""
