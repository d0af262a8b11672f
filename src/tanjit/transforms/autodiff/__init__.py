"""Derivatives, from Core to Core. Importing the package completes the table of partials."""

from tanjit.transforms.autodiff import distribution_partials, special_partials

__all__ = ["distribution_partials", "special_partials"]
