"""Files and clocks: from a table as it was saved to a record."""
