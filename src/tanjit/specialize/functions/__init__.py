"""Calls that are not inlined, but go to a function of Core."""
