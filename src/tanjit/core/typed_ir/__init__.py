"""Core in the public IR's format."""
