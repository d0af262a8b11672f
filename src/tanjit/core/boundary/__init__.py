"""Where a program meets Python: its inputs, its assumptions and its results."""
