"""The root finders of `scipy.optimize`."""
