"""The `math` module."""
