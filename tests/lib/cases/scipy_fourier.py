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
    Case([fft.dct, fft.idct, fft.dst, fft.idst, fft.prev_fast_len],
         lambda x: (fft.dct(x), fft.dct(x, 3, 8, 0, "ortho"), fft.idct(x, 1, 4, norm="ortho"),
                    fft.dst(x, 4, fft.prev_fast_len(13), norm="forward"), fft.idst(x, orthogonalize=True)), X,
         without="nan resized strided"),
    Case([getattr(fft, name) for name in "dctn idctn dstn idstn hfft2 ihfft2 hfftn ihfftn".split()],
         lambda x, z: (fft.dctn(x, norm="ortho"), fft.idctn(z, axes=0), fft.dstn(x, 1, 4), fft.idstn(x, 3, -1, 0),
                       fft.hfft2(z), fft.ihfft2(x), fft.hfftn(z, axes=0), fft.ihfftn(x, 4, norm="ortho")), X, Z,
         without="nan resized strided empty complex", grad=False),
]  # fmt: skip
