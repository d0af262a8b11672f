"""Derivatives, batching and checkpoints, from Core to Core."""
