"""The tools that run a call, in code of their own: `profile`, and the search for what makes `check_grads` fail."""
