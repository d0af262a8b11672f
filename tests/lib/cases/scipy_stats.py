import numpy as np
from lib.harness import Case, floats
from scipy import stats
from scipy.stats import multivariate_normal as mvn

import tanjit as tj

X, UNIT, COUNTS = floats(6, low=0.6, high=3), floats(6, low=0.1, high=0.9), np.arange(6)
EDGES = np.array([0.0, 1, -1, 0.5, 2, 7, 60, -60, 1e-30, np.inf, -np.inf, np.nan])
LOGPDF, PRIOR, JOINT = stats.norm.logpdf, stats.gamma(2.5, scale=UNIT[:3]), mvn([1.0, 2.0], [[2.0, 0.5], [0.5, 1.0]])


def family(name, methods, x, *parameters, grad=True, shapes=(1.0, 0.5, 2.0, 0.0, -1.0, np.nan)):
    """The methods at `x`, and then at the edges for valid and invalid parameters."""
    distribution, names = getattr(stats, name), tuple(methods.split())

    def call(*args):
        return [getattr(distribution, method)(*args) for method in names]

    count = distribution.numargs
    scales = [] if name in ("poisson", "binom", "bernoulli", "nbinom") else [(0.0, 1.0), (1.0, 0.0), (0.0, -1.0)]
    also = [(EDGES, *[shape] * count, *rest) for shape in shapes[: 6 * count or 1] for rest in scales or [()]]
    return Case([getattr(distribution, method) for method in names], call, x, *parameters, also=also, grad=grad)


def frozen(x, loc):
    normal = stats.norm(loc, scale=2.0)
    return normal.logpdf(x), normal.cdf(x=x), PRIOR.logpdf(x[:, None]), stats.poisson(loc).pmf(3), LOGPDF(x, loc=loc)


def singular(x, root):
    cov = root @ root.T
    return mvn.logpdf(root @ x, None, cov, True), mvn.logpdf(np.ones((2, 3)), cov=cov, allow_singular=True)


_FAMILIES = "norm lognorm expon gamma chi2 beta t cauchy laplace uniform poisson binom bernoulli nbinom"
DISTRIBUTIONS = tuple(getattr(stats, name) for name in _FAMILIES.split())
COV = floats(5, 5) @ floats(5, 5).T + np.eye(5)

CASES = [
    family("norm", "logpdf pdf cdf sf logcdf logsf ppf isf", UNIT, 0.3, 1.5),
    family("lognorm", "logpdf pdf cdf sf", X, 0.7, 0.3, 1.5),
    family("expon", "logpdf pdf cdf sf", X, 0.3, 1.5),
    family("gamma", "logpdf pdf cdf sf", X, 2.2, 0.3, 1.5),
    family("chi2", "logpdf pdf cdf sf", X, 3.0, 0.3, 1.5),
    family("beta", "logpdf pdf cdf", X, 2.2, 0.7, 0.3, 3.5),
    family("t", "logpdf pdf", X, 4.5, 0.3, 1.5, shapes=(1.0, 101.0, 1e12, np.inf, 0.0, np.nan)),
    family("cauchy", "logpdf pdf cdf sf", X, 0.3, 1.5),
    family("laplace", "logpdf pdf cdf sf", X, 1.3, 1.5),
    family("uniform", "logpdf pdf cdf sf", X, 0.3, 3.5),
    family("poisson", "logpmf pmf", COUNTS, 2.5),
    family("binom", "logpmf pmf", COUNTS, 7, 0.3),
    family("bernoulli", "logpmf pmf", COUNTS % 2, UNIT),
    family("nbinom", "logpmf pmf", COUNTS, 2.5, 0.3),
    Case(stats.gamma.logpdf, lambda x, a: stats.gamma.logpdf(x=x, scale=2, a=a), 1.5, 2.5, also=[(np.float32(1), 2)]),
    Case(stats.gamma.logpdf, lambda x: stats.gamma.logpdf(x), X, raises=TypeError),
    Case(stats.norm, lambda x: stats.norm(x).rvs(), X, raises=tj.CompileError),
    Case([stats.norm, stats.poisson], frozen, X, 0.4),
    Case(DISTRIBUTIONS, lambda x: [d(x, 0.5).args for d in DISTRIBUTIONS], 1.0),
    Case(
        [mvn.logpdf, mvn.pdf],
        lambda x, mean, cov: (mvn.logpdf(x, mean, cov), mvn.pdf(x, mean=mean, cov=cov)),
        floats(3, 5),
        floats(5),
        COV,
        also=[
            (floats(5, seed=1), None, COV),
            (floats(2, 3, 5), floats(5), 2.0),
            (floats(5, seed=1), floats(5), np.arange(1.0, 6)),
            (floats(5), 1.0, 2.0),
            (floats(3, 5), floats(5), -COV),
            (floats(3, 5), floats(5), np.ones((5, 5))),
            (floats(3, 5), floats(5), np.eye(6)),
        ],
        without="resized empty",
    ),
    Case(mvn.logpdf, lambda x, s: mvn.logpdf(x, cov=s * np.eye(3), allow_singular=True), floats(3), 1.5),
    Case(mvn.logpdf, singular, floats(2), floats(3, 2), without="nan empty"),
    Case(mvn, lambda x, cov: (mvn(x[0], cov).logpdf(x), JOINT.pdf(x)), floats(6, 2), COV[:2, :2].copy()),
]
