"""The native entry point."""
