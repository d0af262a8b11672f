"""`np.random`."""
