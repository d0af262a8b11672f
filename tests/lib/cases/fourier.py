import numpy as np
from lib.harness import Case, complexes, floats, ints
from numpy import fft

CASES = [
    Case([fft.fft, fft.ifft], lambda z, n: (fft.fft(z), fft.ifft(z, n, 0, "ortho"), fft.fft(z.real, n, norm="forward")),
         complexes(5, 8), 6, also=[(complexes(5, 8), 0), (complexes(5, 8).astype("F"), 9), (ints(3, 2), 4)]),
    Case([fft.rfft, fft.irfft], lambda a, n: (fft.rfft(a), fft.rfft(a, n, 0, "ortho"), fft.irfft(a), fft.irfft(a, n)),
         floats(5, 8), 7, also=[(complexes(5, 8), 3), (floats(5, 8, dtype="f"), 2), (floats(5, 1), 2)]),
    Case(fft.irfft, lambda z: (fft.irfft(z), fft.irfft(z, 6, norm="forward"), fft.irfft(z, 21)), complexes(7)),
    Case([fft.hfft, fft.ihfft], lambda z: (fft.hfft(z), fft.hfft(z, 7, norm="ortho"), fft.ihfft(z.real)), complexes(6)),
    Case([fft.fft2, fft.ifft2, fft.fftn, fft.ifftn],
         lambda z: (fft.fft2(z), fft.ifft2(z, (4, -1)), fft.fftn(z, norm="ortho"), fft.ifftn(z, [3, 7], [2, 0])),
         complexes(2, 5, 6), also=[(complexes(5),)]),
    Case([fft.rfft2, fft.irfft2, fft.rfftn, fft.irfftn],
         lambda a: (fft.rfft2(a), fft.irfft2(a * 1j + a[::-1]), fft.rfftn(a), fft.irfftn(a, (3, 7), (2, 1))),
         floats(2, 5, 6)),
    Case(fft.fft, lambda a: fft.fft(a, norm="unit"), floats(5), raises=ValueError),
    Case([fft.fftfreq, fft.rfftfreq], lambda n, d: (fft.fftfreq(n), fft.fftfreq(n + 1, d), fft.rfftfreq(n, d=d)),
         6, 0.3, also=[(1, 2), (0, 1.0), (-3, 1.0), (6.0, 1.0), (5, np.float32(2))]),
    Case([fft.fftshift, fft.ifftshift],
         lambda a: (fft.fftshift(a), fft.ifftshift(a), fft.fftshift(a, 1), fft.ifftshift(a, axes=(0,))), floats(5, 6),
         also=[(ints(3, 1),)]),
]  # fmt: skip
