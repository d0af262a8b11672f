"""Passes from Core to Core. `api/pipeline.py` has their order."""
