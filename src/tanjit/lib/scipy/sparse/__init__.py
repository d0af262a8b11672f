"""`scipy.sparse`: classes over SciPy's own arrays, in Python that is compiled.

A pattern is ints, which routines work out. Values move by gathers, sums and products, so they need no derivative rules.
"""
