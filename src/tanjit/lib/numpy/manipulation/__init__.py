"""Shapes and arrangements of arrays."""
