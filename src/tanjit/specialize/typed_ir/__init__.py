"""Compile typed IR again."""
