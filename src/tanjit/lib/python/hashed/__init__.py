"""Dicts and sets whose keys are known only at run time, in Python that is compiled."""
