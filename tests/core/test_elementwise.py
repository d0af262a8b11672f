import numpy as np
import pytest

from tanjit.core import special
from tanjit.core.nodes import CoreError, const
from tanjit.core.types import FLOAT


@pytest.mark.parametrize("odd", range(4))
def test_each_operand_must_have_the_dtype_of_the_others(odd):
    (op,) = (op for op in special.WITHOUT_DERIVATIVE if op.name == "elliprj")
    operands = [const(1.0, np.dtype(np.float32) if k == odd else FLOAT) for k in range(4)]
    with pytest.raises(CoreError, match="takes 4 of one dtype"):
        op.infer(*operands)
