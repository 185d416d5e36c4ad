"""Records, files and the checks on entry."""
