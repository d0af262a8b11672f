"""The root finders of `scipy.optimize`. Importing the package registers them."""

from tanjit.lib.rewritten.optimize import bracketing, fixed_point, newton, root_scalar

__all__ = ["bracketing", "fixed_point", "newton", "root_scalar"]
