"""`scipy.sparse.linalg`. The derivative of each solution is that of its equation."""
