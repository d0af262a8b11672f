import numpy as np
from lib.harness import Case, complexes, floats, ints

A, V = floats(5, 6), floats(6)
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, 1.0, 1e-9])
TIES = [2.675, 0.285, 0.125, 0.375, 1.005, -2.5, 1250.0, 1350.0, 1e300, -0.001, 5e-324, np.inf, np.nan, 0.045, 8.345]

CASES = [
    Case([np.isclose, np.allclose],
         lambda a, b: (np.isclose(a, b), np.isclose(a, b, 0.5, 0.1, True), np.allclose(a, b), np.allclose(a, a + 1e-9)),
         A, V, also=[(SPECIAL[:, None], SPECIAL), (1.0, 1.0 + 1e-9), (ints(6, dtype=np.uint8), 3), (A, floats(7))]),
    Case([np.array_equal, np.array_equiv],
         lambda a, b: (np.array_equal(a, b), np.array_equal(a, a, equal_nan=True), np.array_equiv(a, b)), A, A,
         also=[(A, A + 1), (A, floats(5, 7)), (np.tile(V, (5, 1)), V)]),
    Case([np.iscomplexobj, np.isrealobj, np.iscomplex, np.isreal],
         lambda z: (np.iscomplexobj(z), np.isrealobj(z), np.iscomplex(z), np.isreal(z)), np.array([1, 1j, 0, 2, 3j]),
         also=[(V,), (1.5,), (2j,)]),
    Case([np.result_type, np.can_cast, np.common_type],
         lambda a, x: (np.result_type(a, x), np.result_type(a, np.int8), np.can_cast(a, np.float32), np.common_type(a)),
         V.astype(np.float32), 1.5, also=[(ints(6, dtype=np.uint8), 1)]),
    Case(np.angle, lambda z: (np.angle(z), np.angle(z, deg=True)), complexes(6), also=[(V,), (1j,), (ints(6),)]),
    Case(np.nan_to_num, lambda a: (np.nan_to_num(a), np.nan_to_num(a[0]), np.nan_to_num(a, False, 2, 3, -4)), V,
         also=[(SPECIAL,), (SPECIAL.astype(np.float32),), (SPECIAL + 1j,), (ints(6),)]),
    Case(np.asarray_chkfinite, lambda a: np.asarray_chkfinite(a), V),
    Case([np.round, np.around, np.ndarray.round], lambda a: (np.round(a), np.around(a, 2), a.round(-1)), V * 30,
         also=[(np.array(TIES),), (ints(6, high=99),), (complexes(6),), (np.float32(1.255),)]),
    Case(round, lambda x: (round(x, 2), round(x, -2), round(x)),
         1.234, also=[(x,) for x in (*TIES[:8], 150, 250, -151, np.float64(2.675))]),
]  # fmt: skip
