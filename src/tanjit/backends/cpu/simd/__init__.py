"""Loops on SIMD lanes."""
