import numpy as np
from lib.harness import Case, floats
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

CASES = [
    Case([normalize_axis_index, normalize_axis_tuple, ".device"],
         lambda a, k: (normalize_axis_index(k, a.ndim), normalize_axis_tuple([0, k], 3), a.device), floats(5, 2), -1,
         also=[(floats(5, 2), 0), (floats(5, 2), 2)], grad=False),
    Case(np.ndarray.__array_wrap__, lambda a: (a.__array_wrap__(a + 1), a.__array_wrap__(np.array(2.0), None, True)),
         floats(5)),
    Case([np.add, np.ndarray.astype],
         lambda a: (np.add(a, 1, np.zeros(a.shape, int), casting="unsafe"), a.astype(np.float32, casting="same_kind")),
         floats(5), without="nan", grad=False),
    Case(np.ndarray.astype, lambda a: a.astype(int, casting="safe"), floats(5), raises=TypeError),
    Case(np.may_share_memory, lambda a: (np.may_share_memory(a, a[1:]), np.may_share_memory(a, a + 1)), floats(5)),
]  # fmt: skip
