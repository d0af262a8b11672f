"""SciPy's wrappers of LAPACK, on NumPy's LAPACK. `schur`, `qz`, the Riccati solvers and their kin come down to these.

Each takes the arguments of SciPy's, and checks all that the routine would complain of. It brings its own workspace,
whatever `lwork` says. Only `gebal` has a derivative.
"""
