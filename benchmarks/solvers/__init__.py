"""SciPy's solvers, compiled and differentiated, against SciPy itself and other peers."""
