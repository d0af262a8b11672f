"""The specialiser's values, and what becomes of them where paths join."""
