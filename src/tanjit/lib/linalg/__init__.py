"""`np.linalg` and `scipy.linalg`, on the LAPACK that NumPy has loaded.

As in NumPy, the work is done in double precision whatever the dtype, one matrix of a stack at a time.
"""

from tanjit.lib.linalg import functions, least_squares, norms

__all__ = ["functions", "least_squares", "norms"]
