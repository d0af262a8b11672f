"""Passes on loop nests."""
