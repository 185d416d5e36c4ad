"""The models as users declare them, one family a file."""
