"""Passes on scalars, and on memory one element at a time."""
