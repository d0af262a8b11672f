"""Seeded random programs, held against Python. `python -m random_programs` (from tests/) runs and shrinks them."""
