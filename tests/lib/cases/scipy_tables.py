import numpy as np
from lib.harness import Case, floats
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre
from scipy import signal, special
from scipy.signal import windows

BY_SIZE = (
    chebyshev.chebgauss, hermite.hermgauss, hermite_e.hermegauss, laguerre.laggauss, legendre.leggauss,
    special.roots_hermite, special.roots_laguerre, special.roots_legendre,
    windows.blackman, windows.hamming, windows.hann, windows.tukey,
)  # fmt: skip


def designs(cutoff):
    return (
        signal.bessel(2, cutoff), signal.butter(2, [cutoff, 0.5], btype="band"), signal.cheby1(2, 1, cutoff),
        signal.cheby2(2, 30, cutoff), signal.ellip(2, 1, 30, cutoff, output="sos"), signal.firwin(5, cutoff),
        signal.iirnotch(cutoff, 30), signal.savgol_coeffs(5, 2), signal.get_window(("kaiser", 4.0), 6),
        special.roots_jacobi(3, cutoff, 1),
    )  # fmt: skip


def changed(x):
    nodes, weights = legendre.leggauss(len(x))
    nodes *= x
    return nodes, weights @ x, legendre.leggauss(len(x))


CASES = [
    Case(BY_SIZE, lambda n: [table(n) for table in BY_SIZE], 3, also=[(0,)]),
    Case([signal.bessel, signal.butter, signal.cheby1, signal.cheby2, signal.ellip, signal.firwin, signal.iirnotch,
          signal.savgol_coeffs, signal.get_window, special.roots_jacobi], designs, 0.2, also=[(0.3,)], grad=False),
    Case(signal.butter, lambda cutoff: signal.butter(2, cutoff), 0.2),
    Case(legendre.leggauss, changed, floats(5), without="empty"),
    Case(signal.butter, lambda x: signal.butter(2, 0.2, fs=x[0]), np.ones(2),
         without="nan resized strided empty", grad=False),
]  # fmt: skip
