"""Each elementary function on an array that fits in the cache, against NumPy or SciPy, on one thread."""
