"""The operating system. Each call that differs between systems is here, once for POSIX and once for Windows.

`posix.py` and `windows.py` give the compiler the same names. `posix.ll` and `windows.ll` define the same functions,
`@os_*`, for compiled code and its runtime. The POSIX files say what each is for.
"""

import sys

if sys.platform == "win32":
    from tanjit.system.windows import *  # noqa: F403
else:
    from tanjit.system.posix import *  # noqa: F403
