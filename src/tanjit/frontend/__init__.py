"""From a Python function to IR, and from IR to nested control flow."""

from tanjit.frontend import lower as _lower
from tanjit.ir.function import set_lowering

set_lowering(lambda function: _lower.lower(function).definition)
