import numpy as np
import pytest

from benchmarks.stablehlo import testdata

MODULE = """
func.func @main() -> tensor<2xf32> {
  %x = stablehlo.constant dense<[2.0, 0x7FC00000]> : tensor<2xf32>
  %expected = stablehlo.constant dense<[ROOT, 0x7FC00000]> : tensor<2xf32>
  %y = stablehlo.sqrt %x : tensor<2xf32>
  stablehlo.custom_call @check.expect_close(%y, %expected) : (tensor<2xf32>, tensor<2xf32>) -> ()
  return %y : tensor<2xf32>
}
"""


@pytest.mark.parametrize("root, status", [("1.4142135", "right"), ("1.414215", "rounded"), ("1.415", "wrong")])
def test_a_file_is_held_to_its_own_check(root, status, tmp_path):
    folder = tmp_path / "stablehlo" / "testdata"
    folder.mkdir(parents=True)
    (folder / "root.mlir").write_text(MODULE.replace("ROOT", root))
    (folder / "half.mlir").write_text(MODULE.replace("f32", "f16"))
    assert testdata.names(tmp_path) == ["root"]
    assert testdata.judge(tmp_path, "root").status == status


def test_an_exact_check_admits_no_rounding():
    assert testdata.compared("check.expect_eq", np.ones(2), np.nextafter(np.ones(2), 2)).status == "wrong"
