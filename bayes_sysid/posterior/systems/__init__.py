"""The drawn systems, in each form that a family can hand over."""
