"""One problem a module. `objective` is plain NumPy, and `derivative` is compiled, and takes the same arguments."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
