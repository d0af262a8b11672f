"""Adaptive integrals: `quad` and its kin."""
