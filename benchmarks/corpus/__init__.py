"""The gradients of a file of programs, against plain NumPy computing only their values.

The file has `CASES = [dict(name=…, fn=…, args=…, wrt=…), …]`: `args()` makes the arguments of `fn`, whose result is
one number, and `wrt` lists the positions to differentiate.
"""
