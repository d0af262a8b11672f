"""`grad`, `vmap` and the other transforms, inside compiled code."""
