"""How each family's declaration and a record become a `Problem`."""
