"""Derivatives, from Core to Core."""
