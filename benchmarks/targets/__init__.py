"""The table of targets, from every suite. `python -m benchmarks --help` lists the options."""
