"""Python's operators and standard library."""
