"""The IR's text format, written and read."""
