"""Initial value problems. The methods take the steps that SciPy's would, but for LSODA.

A derivative comes from a second solve, whose steps are held fixed and are chosen so that they follow the derivatives
as closely as the solution (`solving.py`). So it is the equation's, to the solver's tolerance, in every mode.
"""
