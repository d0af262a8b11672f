"""Symbolic integers: their affine forms and ranges, and proofs of inequalities between them."""
