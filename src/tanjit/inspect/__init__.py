"""Look inside a compilation: `explain`, `explore` and the dumps. Nothing here loads on `import tanjit`."""

from tanjit.inspect.explanation import explain
from tanjit.inspect.page import explore

__all__ = ["explain", "explore"]
