"""Core: typed regions, whole-array operations and explicit memory."""
