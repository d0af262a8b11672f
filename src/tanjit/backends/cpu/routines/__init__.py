"""Calls of BLAS, LAPACK, NumPy's C routines and Python."""
