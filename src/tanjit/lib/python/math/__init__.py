"""The `math` and `cmath` modules."""
