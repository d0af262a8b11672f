"""`np.linalg`, on the LAPACK that NumPy has loaded.

As in NumPy, LAPACK works in double precision whatever the dtype, on one matrix of a stack at a time.
"""
