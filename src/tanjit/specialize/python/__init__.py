"""Python's objects and builtins."""
