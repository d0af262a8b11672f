import numpy as np
from lib.harness import Case, complexes, floats, ints
from scipy import fft

X, Z = floats(5, 6), complexes(5, 6)

CASES = [
    Case([fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft, fft.next_fast_len],
         lambda x, z: (fft.fft(x, fft.next_fast_len(7)), fft.ifft(z, axis=0, norm="ortho"), fft.rfft(x, workers=2),
                       fft.irfft(z, 7), fft.hfft(z), fft.ihfft(x)), X, Z, also=[(ints(5, 6, dtype=np.int8), Z)],
         without="complex empty"),
    Case([getattr(fft, name + end) for name in ("fft", "ifft", "rfft", "irfft") for end in "2n"],
         lambda x, z: (fft.fft2(x), fft.ifft2(z), fft.rfft2(x), fft.irfft2(z, (4, 7)), fft.fftn(z, axes=0),
                       fft.ifftn(z, 4), fft.rfftn(x), fft.irfftn(z)), X, Z, without="complex empty nan"),
    Case([fft.dct, fft.idct],
         lambda x: (fft.dct(x), fft.dct(x, 3, 8, 0, "ortho"), fft.dct(x, norm="ortho"), fft.idct(x, n=4),
                    fft.idct(x, 3, norm="forward")), X, without="nan"),
]  # fmt: skip
