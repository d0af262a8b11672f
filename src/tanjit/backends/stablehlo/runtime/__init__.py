"""Run a module, and bring its results back."""
