"""Ufuncs, reductions and the other mathematical functions."""
