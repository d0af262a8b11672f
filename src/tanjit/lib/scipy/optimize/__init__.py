"""The root finders and the minimisers of `scipy.optimize`."""
