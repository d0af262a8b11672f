"""The parts of the standard library that work on functions, types and warnings."""
