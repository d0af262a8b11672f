"""The abstract interpreter: control flow, calls and constants."""
