import numpy as np
from lib.harness import Case, complexes, floats, ints
from scipy import special as sc

X, UNIT = floats(6), floats(6, low=0.05, high=0.95)
POSITIVE, OTHER = floats(6, low=0.2, high=6, seed=1), floats(6, low=0.2, high=6, seed=2)
EDGES = np.array([0.0, -0.0, 1, -1, 2, -2, 0.5, -2.5, 30, -30, 800, -800, 1e-300, 1e300, np.inf, -np.inf, np.nan])
MODEST = EDGES[EDGES != 1e-300]
PAIRS = np.repeat(EDGES, len(EDGES)), np.tile(EDGES, len(EDGES))
DERIVED = "nan resized strided empty complex"
OF_COMPLEX = (sc.wofz, sc.erf, sc.erfc, sc.erfcx, sc.dawsn, sc.gamma, sc.loggamma, sc.exp1)
BESSEL = (sc.jv, sc.kv, sc.hankel1, sc.hankel2)
SPHERICAL = (sc.spherical_jn, sc.spherical_yn, sc.spherical_in, sc.spherical_kn)


def group(names, *args, grad=True, edges=True):
    functions = tuple(getattr(sc, name) for name in names.split())
    also = [tuple(x.astype(np.float32) for x in args), tuple(np.ceil(x).astype(int) for x in args)]
    also += [(EDGES,) if len(args) == 1 else PAIRS] if edges else []
    return Case(functions, lambda *xs: [f(*xs) for f in functions], *args, also=also, grad=grad)


def into(x, out):
    sc.expit(x, out=out[0])
    return sc.gammainc(2, x * x, out[1]), sc.erfc(x, out=(out[2],))


def counting(n, k):
    return (
        sc.factorial(n, exact=True),
        sc.comb(n, k, exact=True),
        sc.comb(n, k, exact=True, repetition=True),
        sc.factorial(n),
        sc.comb(n, k),
    )


def exponential_sums(a):
    return [(f(a.ravel()), f(a, axis=0), f(a, -1)) for f in (sc.logsumexp, sc.softmax, sc.log_softmax)]


def of_complex(z):
    functions = [f(z) for f in OF_COMPLEX if f is not sc.gamma], sc.gamma(z[:5]), [f(1.5, z[:5]) for f in BESSEL]
    return functions, sc.voigt_profile(z.real, z.imag**2, 0.3), sc.voigt_profile(z.real, 0.0, z.imag**2)


def spherical(n, x):
    return [f(n, x) for f in SPHERICAL], sc.spherical_jn(n, x - x[1], True), sc.spherical_kn(2, x + 1j, derivative=True)


CASES = [
    group("expit log_expit erf erfc erfcx ndtr log_ndtr wrightomega", X),
    group("logit erfinv erfcinv ndtri entr", UNIT),
    group("gamma gammaln gammasgn rgamma psi", 2 * X),
    group("j0 j1 i0 i1 i0e i1e expi", 2 * X),
    group("y0 y1 k0 k1 k0e k1e exp1", POSITIVE),
    group("xlogy xlog1py rel_entr beta betaln binom", POSITIVE, OTHER),
    # SciPy's quotient overflows for the tiniest edge, so the accuracy tests have the true value there.
    Case(sc.kl_div, lambda x, y: sc.kl_div(x, y), POSITIVE, OTHER, also=[(MODEST[:, None], MODEST)]),
    group("gammainc gammaincc", POSITIVE, OTHER),
    group("gammaincinv gammainccinv", POSITIVE, UNIT),
    group("jv yv iv kv ive kve", POSITIVE, OTHER, edges=False),
    group("betainc", POSITIVE, OTHER, UNIT, edges=False),
    Case(sc.hyp1f1, lambda a, x: sc.hyp1f1(a, 2.0, x), 0.5, POSITIVE, grad="refused"),
    Case(
        [*OF_COMPLEX, *BESSEL, sc.voigt_profile],
        of_complex,
        complexes(6) * [1, 1, 1, 1, 1, 0.1] + [0, 0, 0, 0, 0, 23],
        without=DERIVED,
    ),
    Case(SPHERICAL, spherical, np.arange(6), 3 * X, without=DERIVED),
    Case(sc.xlogy, lambda x, y: sc.xlogy(x, y), complexes(6), complexes(6, seed=1)),
    Case([sc.expit, sc.gammainc, sc.erfc], into, X, np.zeros((3, 6))),
    Case(sc.gammainc, lambda a, x: (sc.gammainc(a[:, None], x), sc.gammainc(1.5, x[0])), POSITIVE[:3], OTHER[:4]),
    Case(sc.expn, lambda n, x: sc.expn(n, x), np.arange(6), POSITIVE, also=[(2, EDGES), (-1, 1.0), (2.7, POSITIVE)]),
    Case(
        sc.polygamma,
        lambda n, x: (sc.polygamma(n, x), sc.polygamma(1, x)),
        np.arange(6),
        2 * X,
        also=[(2, 1.5), (2, EDGES), (-1, X), (1, X.astype(np.float32)), (np.float32(1), X.astype(np.float32))],
    ),
    Case(
        [sc.factorial, sc.comb],
        lambda n, k: (sc.factorial(n), sc.comb(n, k), sc.comb(n, k, repetition=True)),
        POSITIVE + 3,
        OTHER,
        also=[(ints(9, low=-2, high=9), ints(9, low=-1, seed=1)), (X.astype(np.float32), UNIT.astype(np.float32))]
        + [(np.float32(4), np.float32(2))],
    ),
    Case([sc.factorial, sc.comb], counting, 20, 7, also=[(0, 0), (-1, 2), (3, 5), (4, -1)]),
    Case(
        [sc.logsumexp, sc.softmax, sc.log_softmax],
        exponential_sums,
        floats(5, 6),
        also=[(1000 * floats(5, 6),), (floats(5, dtype=np.float32),), (ints(5),)]
        + [(np.array([[-np.inf, -np.inf, 0, 1], [-np.inf, 0, np.inf, 1]]),)],
    ),
    Case(
        sc.logsumexp,
        lambda a, b: (sc.logsumexp(a, 1, b * b, keepdims=True), sc.logsumexp(a, b=b, axis=1, return_sign=True)),
        floats(5, 6),
        X,
        also=[(np.array([[0.0, 900.0, np.nan]]), np.array([-1.0, 0, 0])), (np.zeros((1, 2)), np.array([1.0, -1]))],
    ),
    Case(
        [sc.logsumexp, sc.softmax, sc.log_softmax],
        lambda a: [(f(a), f(a, (0, 2))) for f in (sc.logsumexp, sc.softmax, sc.log_softmax)],
        floats(2, 3, 4),
        without="empty",  # SciPy's logsumexp fails by accident on several axes of an empty array
    ),
    Case(sc.logsumexp, lambda a: (sc.logsumexp(a, 0), sc.logsumexp(a, 1, keepdims=True)), floats(5, 6)),
    Case(sc.logsumexp, lambda x, y: (sc.logsumexp([x, y]), sc.logsumexp(x), sc.logsumexp([x, y], b=-1)), 0.5, 0.5),
]
