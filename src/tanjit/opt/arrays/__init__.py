"""Passes on whole arrays, down to their fusion into loop nests."""
