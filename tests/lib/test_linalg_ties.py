"""At equal eigenvalues and singular values a derivative is right and silent, or it comes with a warning."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg as sl
from lib.harness import complexes, floats, interpreted
from numpy import linalg as la

import tanjit as tj
from tanjit.specialize.fallback import ownership

pytestmark = pytest.mark.filterwarnings("error")

W, STEP = floats(5, 5, seed=1), floats(5, 5, seed=2)
Q, P, UNITARY = la.qr(floats(5, 5, seed=3))[0], la.qr(floats(5, 5, seed=4))[0], la.qr(complexes(5, 5))[0]
EXACT, DEFICIENT = np.diag([0.5, 1, 1, 1, 3]), Q @ np.diag([3.0, 2, 1, 0, 0]) @ P
ROUNDED, GENERAL, HERMITIAN = Q @ EXACT @ Q.T, Q @ EXACT @ P, UNITARY @ EXACT @ UNITARY.conj().T
JORDAN = np.diag([1.0, 2, 2, 3, 4]) + np.diag([0.0, 1, 0, 0], 1)


def spectral(g, a, decompose=la.eigh):
    w, v = decompose(a)
    return (v * g(w)) @ v.conj().T


def projector(vectors):
    return np.sum(W[: len(vectors), : len(vectors)] * (vectors @ vectors.conj().T)).real


def lowest_mode(a):
    w, v = la.eigh(a)
    order = np.argsort(w)
    return w[order][0] * projector(v[:, order][:, :1]) + np.sum(w**2)


def polar(a):
    u, _, vh = la.svd(a, full_matrices=False)
    return np.sum(W[: len(a), : a.shape[1]] * (u @ vh)).real


def logarithm_by_eig(a):
    w, v = la.eig(a)
    return np.sum((v * np.log(w)) @ la.inv(v)).real


def shrunk(a):
    u, s, vh = la.svd(a, full_matrices=False)
    return np.sum(W[:, : a.shape[1]] * ((u * np.tanh(s)) @ vh))


def chosen_by_value(a):
    w, v = la.eig(a)
    return np.sum(W[0] * abs(v[:, np.argmax(w.real)]) ** 2)


RIGHT = {
    "a symmetric function": (lambda a: np.sum(np.log(la.eigvalsh(a))), EXACT, ROUNDED),
    "at its minimum": (lambda a: np.sum(np.log(la.eigh(a)[0]) ** 2), Q @ Q.T),
    "an untied pair": (lowest_mode, EXACT, ROUNDED, HERMITIAN),
    "a cluster's projector": (lambda a: projector(sl.eigh(a)[1][:, 1:4]), EXACT, ROUNDED),
    "an isotropic energy": (lambda a: np.sum((spectral(np.sqrt, a) - np.eye(5)) ** 2), np.eye(5), ROUNDED),
    "a flat function": (lambda a: np.sum(W * spectral(lambda w: np.maximum(w, 2), a)), EXACT, ROUNDED),
    "no phase": (lambda a: projector(la.eigh(a)[1][:, 2:3]), np.diag(np.arange(5.0)) + 0j),
    "the polar factor": (polar, np.eye(5), GENERAL, Q[:, :3], UNITARY[:3]),
    "norms": (lambda a: la.norm(a, "nuc") + la.norm(a, 2) * la.cond(a), EXACT, GENERAL),
    "squared singular values": (lambda a: np.sum(la.svdvals(a) ** 2), DEFICIENT),
    "a leading singular vector": (lambda a: projector(la.svd(a)[0][:, :1]), DEFICIENT),
    "an exact null vector": (lambda a: projector(la.svd(a)[2][-1:].T), DEFICIENT @ P.T[:, :4]),
    "null spaces": (lambda a: projector(la.svd(a)[2][3:].T) + projector(la.qr(a.T, "complete")[0][:, 3:]), W[:3]),
    "a truncated pseudoinverse": (lambda a: np.sum(W[: a.shape[1]] * la.pinv(a, 0.25)), GENERAL, W[:, :4] ** 3),
    "a truncated fit": (lambda a: la.lstsq(a, W[0], rcond=0.4)[0] @ W[1], GENERAL, DEFICIENT),
    "a general matrix": (lambda a: np.sum(la.eigvals(a) ** 3).real + chosen_by_value(a), EXACT, W @ EXACT @ la.inv(W)),
    "independent columns": (lambda a: projector(la.qr(a)[0][:, :3]) + np.sum(la.qr(a)[1] ** 2), DEFICIENT),
}  # fmt: skip
WARNED = {
    "a square root": (lambda a: np.sum(W * spectral(np.sqrt, a)).real, EXACT, ROUNDED, HERMITIAN),
    "a logarithm that is zero": (lambda a: spectral(np.log, a)[1, 2], EXACT, np.eye(5)),
    "a near tie": (lambda a: np.sum(W * spectral(np.exp, a)), Q @ np.diag([1e-13, 3e-13, 1, 2, 3]) @ Q.T),
    "single precision": (lambda a: np.sum(W * spectral(np.sqrt, a, sl.eigh)), ROUNDED.astype("f")),
    "one tied value": (lambda a: la.eigvalsh(a)[1], EXACT, ROUNDED),
    "the largest value": (lambda a: np.max(la.eigvalsh(a)), np.eye(5), Q @ Q.T, -ROUNDED @ ROUNDED + 2 * ROUNDED),
    "one tied vector": (lambda a: la.eigh(a)[1][1, 1] ** 2, EXACT, ROUNDED),
    "a loose phase": (lambda a: la.eigh(a)[1][2, 2].imag, np.diag(np.arange(5.0)) + 0j),
    "a general logarithm": (logarithm_by_eig, EXACT, W @ EXACT @ la.inv(W)),
    "a Jordan block": (lambda a: np.sum(la.eigvals(a) ** 2).real, JORDAN),
    "shrunk singular values": (shrunk, GENERAL, DEFICIENT, DEFICIENT @ P.T[:, :4]),
    "the 2-norm": (lambda a: la.norm(a, 2), np.eye(5), Q),
    "the condition number": (lambda a: la.cond(a), Q),
    "the nuclear norm": (lambda a: la.norm(a, "nuc"), DEFICIENT),
    "dependent columns": (lambda a: np.sum(W * la.qr(a)[0]), DEFICIENT, np.diag([1.0, 0, 1, 1, 1])),
}


def direction(a):
    return (STEP + 1j * W if np.iscomplexobj(a) else STEP)[: len(a), : a.shape[1]].astype(a.dtype)


def quotient(f, a):
    return (f(a + 1e-6 * direction(a)) - f(a - 1e-6 * direction(a))) / 2e-6


def along(f, mode, run=interpreted):
    if mode == "forward":
        derivative = run(lambda a, step: tj.jvp(f, (a,), (step,))[1])
        return lambda a: derivative(a, direction(a))
    gradient = run(tj.grad(f))
    return lambda a: np.vdot(gradient(a), direction(a)).real


def a_warning():
    return pytest.warns(RuntimeWarning, match="eigenvalue|singular value")


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize("name", RIGHT)
def test_a_result_that_ignores_the_choice_of_vectors_has_its_derivative(name, mode):
    f, *points = RIGHT[name]
    derivative = along(f, mode)
    for a in points:
        assert derivative(a) == pytest.approx(quotient(f, a), rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize("name", WARNED)
def test_any_other_warns_at_its_line(name, mode):
    f, *points = WARNED[name]
    derivative = along(f, mode)
    for a in points:
        with a_warning() as caught:
            derivative(a)
        assert {warning.filename for warning in caught} == {__file__}
    apart = a + direction(a) / 20
    assert derivative(apart) == pytest.approx(quotient(f, apart.astype(np.result_type(a, float))), rel=1e-3)


def test_the_norms_of_a_zero_matrix_have_a_gradient_of_zero():
    assert not tj.grad(lambda a: la.norm(a, 2) + la.norm(a, "nuc"))(np.zeros((5, 5))).any()


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize("f", [lambda a: la.norm(a, "nuc"), lambda a: la.eigvalsh(a)[0] ** 2])
def test_a_second_derivative_that_ignores_the_choice_is_right(f, mode):
    gradient = tj.grad(f)

    def first(a):
        return np.sum(gradient(a) * W)

    assert along(first, mode)(ROUNDED) == pytest.approx(quotient(first, ROUNDED), rel=1e-6)


@pytest.mark.parametrize(
    ("f", "a"), [(lambda a: np.sum(la.eigvalsh(a) ** 3), EXACT), (lambda a: np.sum(la.svdvals(a) ** 2), DEFICIENT)]
)
def test_a_second_derivative_warns_where_the_first_need_not(f, a):
    with a_warning():
        tj.hessian(f)(a)


def test_one_tie_in_a_stack_or_a_batch_warns():
    def second_value(a):
        return np.sum(la.eigvalsh(a)[..., 1])

    for gradient in (tj.grad(second_value), tj.vmap(tj.grad(second_value))):
        gradient(np.stack([W, STEP, Q]))
        with a_warning():
            gradient(np.stack([W, ROUNDED, Q]))


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_effects_happen_once_at_a_tie(mode, capsys):
    rng, calls = np.random.default_rng(0), np.zeros(1)

    def prints(a):
        print("once")
        return np.sum(la.eigvalsh(a) ** 2)

    def draws(a):
        calls[0] += 1
        return rng.random() * la.eigvalsh(a)[1]

    along(prints, mode, tj.jit)(ROUNDED)
    with a_warning():
        along(draws, mode, tj.jit)(ROUNDED)
    assert (capsys.readouterr().out, calls[0], rng.random()) == ("once\n", 1, np.random.default_rng(0).random(2)[1])


def test_a_tie_in_a_recursive_function_warns():
    def nested(a, depth):
        return la.eigvalsh(a)[1] + (nested(2 * a, depth - 1) if depth > 0 else 0.0)

    with a_warning():
        tj.grad(nested)(ROUNDED, 2)


def test_code_from_the_cache_warns(tmp_path):
    (tmp_path / "model.py").write_text(
        "import sys\nimport numpy as np\nimport tanjit as tj\n"
        "tj.grad(lambda a: np.linalg.eigvalsh(a)[0])(np.eye(5))\n"
        "print('tanjit.transforms.autodiff.gradient' in sys.modules)\n"
    )
    environment = os.environ | {"TANJIT_CACHE_DIR": str(tmp_path / "cache")}
    for compiles in ("True\n", "False\n"):
        run = subprocess.run([sys.executable, tmp_path / "model.py"], env=environment, capture_output=True, text=True)
        assert run.stdout == compiles
        assert "model.py:4: RuntimeWarning: the derivative may be wrong: eigenvalues" in run.stderr


def test_xla_warns_and_still_gives_its_result():
    pytest.importorskip("jax")
    gradient = tj.jit(tj.grad(lambda a: la.eigvalsh(a)[1] + polar(a)), backend="xla")
    assert np.sum(gradient(W) * STEP) == pytest.approx(quotient(lambda a: la.eigvalsh(a)[1] + polar(a), W), rel=1e-6)
    with a_warning():
        assert np.isfinite(gradient(ROUNDED)).all()


def test_a_tolerance_that_only_the_probe_of_a_tie_passes_raises_no_error_of_the_users():
    def f(a):
        values, vectors = np.linalg.eigh(a)
        if abs(np.prod(values) - 2) > 1e-10:
            raise ValueError("not this determinant")
        return vectors[0, 2] ** 2

    with pytest.raises(tj.CompileError, match="fails once they move"):
        tj.grad(f)(np.diag([1.0, 1.0, 2.0]))


def test_a_large_derivative_still_warns_at_its_first_tie(monkeypatch):
    monkeypatch.setattr(ownership, "LARGE_DERIVATIVE", 0)
    gradient = tj.grad(lambda a: np.linalg.eigh(a)[1][0, 0] ** 2)
    assert np.isfinite(gradient(np.diag([1.0, 2.0, 3.0]) + 0.1)).all()
    with pytest.warns(RuntimeWarning):
        gradient(np.diag([1.0, 1.0, 2.0]))
