"""What counts as rounding error where a derivative rule must tell zero from what is not."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tanjit.core.types import FLOAT, DType


@dataclass(frozen=True)
class Rounding:
    """Of the user's matrix. The work is in double precision, but what is done with the results may not be."""

    epsilon: float

    @staticmethod
    def of(dtype: DType) -> Rounding:
        return Rounding(float(np.finfo(dtype).eps))

    @property
    def negligible(self) -> float:
        """A divisor of this relative size counts as zero."""
        return 2000 * self.epsilon if self == DOUBLE else 16 * self.epsilon

    @property
    def significant(self) -> float:
        """A relative error in a derivative that is worth a warning."""
        return float(self.epsilon**0.4)

    @property
    def doubtful(self) -> float:
        """A divisor of this relative size may cause one."""
        return self.epsilon / self.significant


DOUBLE = Rounding.of(FLOAT)
