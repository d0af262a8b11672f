"""Typed Core as a StableHLO module, and the way to run one. Only `pjrt` needs JAX."""
