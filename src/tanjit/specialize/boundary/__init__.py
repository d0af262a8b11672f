"""Python's objects on their way into compiled code, and out of it."""
