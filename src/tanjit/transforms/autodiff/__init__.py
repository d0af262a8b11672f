"""Derivatives, from Core to Core. Importing the package completes the table of partials."""

from tanjit.transforms.autodiff import special_partials

__all__ = ["special_partials"]
