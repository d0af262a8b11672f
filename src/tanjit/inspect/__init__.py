"""Look inside a compilation: `explain`, `explore`, `profile` and the dumps. Nothing here loads on `import tanjit`."""

from tanjit.inspect.explanation import explain
from tanjit.inspect.page import explore
from tanjit.inspect.running.profiler import profile

__all__ = ["explain", "explore", "profile"]
