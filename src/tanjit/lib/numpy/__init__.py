"""NumPy, by its manual's topics."""
