import inspect
import re

import numpy as np
import pytest

import tanjit as tj
from tanjit.backends.cpu.engine import engine
from tanjit.errors import Line, in_callee
from tanjit.inspect.checkpoints import TapedLoop

LARGE, SMALL = np.linspace(1, 2, 1_000_000), np.linspace(1, 2, 50)
GAIN = 2.0


@pytest.fixture(autouse=True)
def two_threads():
    before = tj.get_num_threads()
    tj.set_num_threads(2)
    yield
    tj.set_num_threads(before)


def said(text, code):
    """What is said of the line that has this code."""
    (part,) = [part for part in text.split("\n\n") if code in part.partition("\n")[0]]
    return part.partition("\n")[2]


def line_of(f, code):
    lines, first = inspect.getsourcelines(f)
    return first + next(k for k, line in enumerate(lines) if code in line)


def test_fusion_vectors_and_threads():
    def f(x):
        y = np.exp(x) + 1
        return np.sum(y * x)

    lines = f"lines {line_of(f, 'y =')} and {line_of(f, 'return')}"
    assert said(tj.explain(f, LARGE), "return") == f"  - {lines} fused into one loop, vectorised, threaded"
    assert "on one thread (50 iterations is too little work to share)" in tj.explain(f, SMALL)
    assert "not vectorised (it has float16" in tj.explain(f, LARGE.astype(np.float16))
    tj.set_num_threads(1)
    assert "the number of threads is set to 1" in tj.explain(f, LARGE)


def test_why_fusion_stopped():
    def softmax(x):
        e = np.exp(x)
        return e / e.sum()

    text = tj.explain(softmax, LARGE)
    assert "! stores a temporary array: it is expensive to compute, and is needed more than once" in said(text, "e =")
    assert re.search(r"! not fused with the loop before at line \d+: it depends on a reduction", said(text, "return"))


def test_arrays_of_other_shapes_are_not_expected_to_fuse():
    def f(x, y):
        return x + 1, y + 1

    assert "not fused" not in tj.explain(f, SMALL, LARGE)
    assert "the shapes are not known to be the same" in tj.explain(f, SMALL, SMALL + 1)


def test_why_a_loop_runs_in_order():
    def f(x, bins, counts):
        for i in range(1, len(x)):
            x[i] = np.sin(x[i - 1])
        for j in range(len(bins)):
            counts[bins[j]] *= 2
        y = x[0]
        for _ in range(len(x)):
            y = np.cos(y)
        while y > 1e-3:
            y /= 2
        return y

    text = tj.explain(f, SMALL.copy(), np.arange(50), np.zeros(50))
    slow = "  ! a loop, not vectorised, on one thread: "
    assert said(text, "for i") == f"{slow}one iteration may write what another uses at line {line_of(f, 'x[i] =')}"
    assert said(text, "for j") == f"{slow}one iteration may write what another uses at line {line_of(f, 'counts[')}"
    assert (
        said(text, "for _")
        == f"{slow}each iteration needs a value from the iteration before at line {line_of(f, 'np.cos')}"
    )
    assert said(text, "while").startswith(f"{slow}its trip count is not known")


def test_a_long_report_leads_with_what_concerns_the_most_work():
    def f(few, many):
        for i in range(1, len(few)):
            few[i] = np.sin(few[i - 1])
        e = np.exp(few)
        few[:] = e / e.sum()
        for j in range(1, len(many)):
            many[j] = np.sin(many[j - 1])
        return np.sum(many)

    for args, code in [((SMALL, LARGE), "for j"), ((LARGE, SMALL), "for i")]:
        head, first, *rest = tj.explain(f, *args).split("\n\n")[1].splitlines()
        assert head == "Look first at:" and first.startswith(f"  ! test_explain.py:{line_of(f, code)}  a loop, not vec")
        assert bool(rest) == (code == "for i")


def test_a_short_axis_is_unrolled_and_that_is_no_fault():
    text = tj.explain(lambda x, v: np.abs(x) * v, np.ones((100, 3)), np.ones(3))
    assert "with its short last axis unrolled" in text and "!" not in text


def test_allocations_and_calls_out():
    def f(a, x, steps):
        for _ in range(steps):
            x = np.linalg.solve(a, x)
            x = x + np.fft.fft(x).real
            x[0] = tj.callback(max, 0.0, x)
        return a @ a, x

    text = tj.explain(f, np.eye(50), SMALL, 7)
    assert "- calls LAPACK for `dgetrs`, 7 times" in said(text, "solve")
    assert "- calls NumPy's native code for `np.fft.fft`, 7 times" in said(text, "fft")
    assert "! allocates an array of 400 bytes in a loop, 7 times" in said(text, "fft")
    assert "! calls back into Python for `max`, 7 times" in said(text, "callback")
    assert "goes to BLAS" in said(text, "return")


def test_the_size_of_the_tape_is_what_a_run_takes():
    def f(u, steps):
        for _ in range(steps):
            u[:] = np.tanh(u) * 1.1
        return u.sum()

    u, g = np.ones(8_000), tj.grad(f)
    text = tj.explain(g, u, 200)
    assert f"1 array from line {line_of(f, 'tanh')}: about 12.8 MB in all" in said(text, "for _")
    engine().peak_bytes.value = 0
    g(u, 200)
    assert engine().peak_bytes.value == pytest.approx(float(re.search(r"holds about (\S+) MB", text)[1]) * 1e6, rel=0.2)


def test_what_only_some_iterations_tape_is_an_upper_bound():
    def f(u, steps):
        for step in range(steps):
            if step % 10 == 0:
                u = np.tanh(u)
        return u.sum()

    u, g = np.ones(8_000), tj.grad(f)
    text = tj.explain(g, u, 200)
    assert re.search(r"the tape takes.*: up to \S+ MB in all", said(text, "if step"))
    engine().peak_bytes.value = 0
    g(u, 200)
    assert 0 < engine().peak_bytes.value < float(re.search(r"The tape holds up to (\S+) MB", text)[1]) * 1e6


def test_a_loop_of_one_iteration_is_not_said_to_allocate():
    def f(x, steps):
        for _ in range(steps):
            x = np.sort(x) * 2
        return x

    assert "allocates" in tj.explain(f, SMALL, 2) and "allocates" not in tj.explain(f, SMALL, 1)


def test_a_tape_that_depends_on_data_and_none_at_all():
    def halve(x):
        while x > 1:
            x = np.sqrt(x) - 0.1
        return x

    assert "The size of the tape is known only at run time" in tj.explain(tj.grad(halve), 9.0)
    assert "The gradient needs no tape." in tj.explain(tj.grad(lambda x: np.sum(x * x)), SMALL)


def test_checkpoints_are_told_and_their_bookkeeping_is_not():
    def f(u, steps):
        for _ in range(steps):
            u[:] = np.sin(u)
        return u.sum()

    def listed(u):
        states = [u]
        for _ in range(100):
            states.append(np.sin(states[-1]))
        return states[-1].sum()

    u = np.ones(1000)
    whole, held = (tj.explain(tj.jit(tj.grad(f), tape_budget=n), u, 1000) for n in (1e9, 1e6))
    assert "snapshots" not in whole and "The whole tape would take about 8.0" in held
    assert "! past the `tape_budget` of 1 MB, so it keeps snapshots instead" in said(held, "for _")
    forward, allocation, reverse = said(held, "np.sin").splitlines()
    assert "for the tape" in allocation
    assert said(whole, "np.sin").splitlines() == [forward, reverse]  # a whole tape is one array
    assert "! a checkpoint: it keeps snapshots" in tj.explain(tj.grad(lambda u: tj.checkpoint(f)(u, 10)), u)
    text = tj.explain(tj.grad(listed), u)
    assert "keeps its whole tape, whatever the budget, because it reads a list" in text and "CompileError" not in text


def scaled(x, out, n=1, mode="a"):
    for i in range(n):
        out[i] = GAIN * x[i]
    return len(mode)


@pytest.mark.parametrize(
    ("args", "keywords", "reason"),
    [
        (lambda x, y: (x.astype("f4"), y, 5, "a"), {}, "`x` is float32[?], and was float64[?]"),
        (lambda x, y: (x[::2], y, 5, "a"), {}, "`x` is float64[?] (non-contiguous), and was float64[?]"),
        (lambda x, y: (x[:3], y, 2, "a"), {}, "(an extent up to 4 is part of the type)"),
        (lambda x, y: (x, y, 5, "b"), {}, "`mode` is 'b', and was 'a'"),
        (lambda x, y: (y, y, 5, "a"), {}, "`x` and `out` share memory"),
        (lambda x, y: (x, y, 60, "a"), {}, "the code relied on `n <= x.shape[0]`"),
        (lambda x, y: (x, y), {"n": 5}, "it was given 2 positional arguments and `n=`"),
    ],
)
def test_why_a_call_would_compile_again(args, keywords, reason):
    f, x, y = tj.jit(scaled), np.ones(50), np.ones(70)
    f(x, y, 5, "a")
    assert "compile" not in tj.explain(f, np.ones(80), np.ones(9), 7, "a").partition("\n\n")[0]
    assert (
        reason in re.search("This call would compile it again, because .*", tj.explain(f, *args(x, y), **keywords))[0]
    )
    assert len(f.signatures) == 1


def test_why_each_version_was_compiled(monkeypatch):
    f, x, y = tj.jit(scaled), np.ones(50), np.ones(50)
    f(x, y, 5), f(x.astype("f4"), y, 5), f(y, y, 5)
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    f(x, y, 5)
    assert tj.explain(f, x, y, 5).splitlines()[1:4] == [
        "Version 2 was compiled because `x` is float32[?], and was float64[?].",
        "Version 3 was compiled because `x` and `out` share memory.",
        "Version 4 was compiled because `GAIN` changed from 2.0, so it is now read at each call.",
    ]


def test_errors_that_wait_for_run_time_are_told():
    def f(x):
        if x < 0:
            x = len(locals())
        return x

    assert "! may raise a CompileError: `locals`" in said(tj.explain(f, 1.0), "len(locals")
    assert "With these arguments it raises TypeError: " in tj.explain(f)


def test_nothing_runs_and_transforms_and_methods_are_named():
    class Model:
        @tj.jit
        def clear(self, x):
            x[:] = 0

    x = np.ones(9)
    assert tj.explain(Model().clear, x).startswith("clear(float64[?]) on cpu") and x.all()
    assert tj.explain(tj.hessian(np.sum), x).startswith("hessian(sum)(float64[?]) on cpu")
    assert "&lt;lambda&gt;" in tj.explain(lambda x: x, 1.0)._repr_html_()
    with pytest.raises(TypeError, match="expected a function"):
        tj.explain(3)


def test_on_a_device_each_line_has_its_kind_of_kernel():
    def f(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1]
        return np.sum(x)

    text = tj.explain(tj.jit(f, backend="spirv"), LARGE)
    assert "! a sequential loop in a one-item kernel" in said(text, "for i")
    assert "- a reduction by work-group trees" in said(text, "return")


def test_on_xla_the_fusions_are_its_own_and_its_arrays_are_taken():
    import jax.numpy as jnp

    def f(x):
        y = np.exp(x)
        return y * x

    text = tj.explain(tj.jit(f, backend="xla"), jnp.ones(50, "float32"))
    assert f"lines {line_of(f, 'y =')} and {line_of(f, 'return')} fused into one kernel of XLA's" in text


def test_a_solvers_loops_are_summed_up_and_the_function_that_it_calls_is_not():
    from scipy.integrate import solve_ivp

    def f(p, weights):
        def rates(t, y):
            force = p[0]
            for w in weights:
                force = np.sin(force * w)
            return [-force * y[0] * y[1], force * y[0] * y[1] - p[1] * y[1]]

        s = solve_ivp(rates, (0, 5), [0.99, 0.01], t_eval=np.linspace(0, 5, 20))
        return np.sum(s.y[1] ** 2)

    args = np.array([0.5, 0.1]), SMALL
    text, timed = tj.explain(tj.grad(f), *args), str(tj.profile(tj.grad(f), *args))
    tape, loops = said(text, "solve_ivp").splitlines()
    assert tape.startswith("  ! the library code that it calls fills a tape") and "does not bound it" in tape
    assert re.match(r"  - the library code that it calls has \d+ loops", loops)
    assert "each iteration needs a value from the iteration before" in said(text, "for w")
    assert tape.strip() in timed and "a variable of its own" not in text + timed


def test_a_remedy_is_given_only_to_whoever_wrote_the_loop():
    line, remedy = Line(1, __file__), "it reads a list: keep a variable"
    assert TapedLoop((line,), 0, False, remedy).finding(None).text.endswith(remedy)
    assert TapedLoop(in_callee((line,)), 0, False, remedy).finding(None).text.endswith("it reads a list")


def test_what_is_in_a_librarys_source_goes_under_the_line_that_calls_it():
    from scipy.integrate import simpson

    def f(x):
        return simpson(x)

    heads = [part.partition("\n")[0] for part in tj.explain(f, np.ones(101)).split("\n\n")[1:]]
    assert [head for head in heads if ".py:" in head] == [f"test_explain.py:{line_of(f, 'return')}  return simpson(x)"]
