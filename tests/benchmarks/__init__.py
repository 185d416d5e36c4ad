"""Scripts behind the figures in the manual. The tests do not run them."""
