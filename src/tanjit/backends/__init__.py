"""Back ends: from fused Core to running code."""
