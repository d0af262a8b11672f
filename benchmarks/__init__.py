"""Measurements of tanjit beside its peers. Not part of the installed package."""
