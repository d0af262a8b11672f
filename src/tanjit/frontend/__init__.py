"""From a Python function to IR, and from IR to nested control flow."""
