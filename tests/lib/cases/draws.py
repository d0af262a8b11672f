import numpy as np
from lib.harness import Case, floats

import tanjit as tj

Generator, RandomState = np.random.Generator, np.random.RandomState
POSITIVE = floats(5, low=0.5)


def both(names, function, *args, also=(), **options):
    """A case for each class of generator, which is the first argument."""
    return [
        Case([getattr(type(r), name) for name in names.split()], function, r, *args,
             also=[(r, *others) for others in also], **options)
        for r in (np.random.default_rng(1), RandomState(1))
    ]  # fmt: skip


def shuffled(r, a, v):
    r.shuffle(a)
    r.shuffle(v[1:])
    return r.permutation(6), r.permutation(a), r.permutation(v)


def made_inside(seed, x):
    r, old, total = np.random.default_rng(seed), RandomState(seed), np.float64(0)
    for k in range(len(x)):
        total += r.normal(x[k]) * r.integers(9, dtype=np.int32) + old.randn() * np.random.default_rng(r).random()
    old.seed(5)
    return total, old.rand(2), np.random.default_rng([seed, 2]).uniform(x, 3), r


def legacy(x):
    first = np.random.normal(x), np.random.rand(), np.random.randn(2, len(x)), np.random.randint(3, 9)
    np.random.seed(len(x))
    return first, np.random.random_sample(3), np.random.randint(5, size=(2,), dtype=np.uint8)


CASES = [
    *both("normal uniform lognormal exponential gamma",
          lambda r, m, s: (r.normal(), r.normal(m, s), r.normal(s, size=(2, 3)), r.uniform(-s, m, (2, len(m))),
                           r.lognormal(m, s), r.exponential(s, ()), r.gamma(2.0, m)),
          POSITIVE, 0.7, also=[(POSITIVE, -1.0), (POSITIVE, np.inf), (-POSITIVE, 0.1)]),
    *both("laplace logistic gumbel rayleigh",
          lambda r, m, s: (r.laplace(m, s), r.logistic(s, m), r.gumbel(scale=s), r.rayleigh(m)), POSITIVE, 0.7),
    *both("beta chisquare f noncentral_chisquare noncentral_f pareto power standard_t weibull triangular vonmises wald",
          lambda r, a: (r.beta(a, 2), r.chisquare(3), r.f(a, a), r.noncentral_chisquare(2, a), r.noncentral_f(2, 3, 1),
                        r.pareto(a), r.power(a, (2, len(a))), r.standard_t(df=4, size=2), r.weibull(a),
                        r.triangular(0, a, 3), r.vonmises(a, 1), r.wald(1, a)), POSITIVE, grad="refused"),
    *both("binomial geometric hypergeometric logseries negative_binomial poisson zipf",
          lambda r, a: (r.binomial(9, a / 2), r.geometric(0.3), r.hypergeometric(5, 6, [2, 3]), r.logseries(0.5, 2),
                        r.negative_binomial(3, 0.5), r.poisson(a), r.poisson(), r.zipf(2.0)), POSITIVE),
    *both("random standard_normal standard_exponential standard_gamma standard_cauchy",
          lambda r, n: (r.random(), r.random((n, 2)), r.standard_normal(n), r.standard_exponential([n]),
                        r.standard_gamma(2.0), r.standard_cauchy(n)), 3, also=[(0,), (-1,), (2.0,)]),
    *both("dirichlet multinomial multivariate_normal",
          lambda r, a: (r.dirichlet(a), r.multinomial(9, a / a.sum(), 2),
                        r.multivariate_normal(a, np.eye(len(a)), (2,))),
          POSITIVE, grad="refused", without="empty"),
    *both("choice", lambda r, v: (r.choice(7), r.choice(v), r.choice(v, 3, replace=False), r.choice([1, 5], (2, 2)),
                                  r.choice(2, p=[0.2, 0.8]), r.choice(5, replace=False)), POSITIVE),
    *both("shuffle permutation", shuffled, floats(5, 2), POSITIVE),
    Case([Generator.integers, Generator.choice, Generator.permutation, Generator.random],
         lambda r, a: (r.integers(5), r.integers(2, [5, 9], endpoint=True), r.integers(2, dtype=bool),
                       r.integers(2**64, size=2, dtype=np.uint64), r.choice(a, 2, axis=1), r.permutation(a, 1),
                       r.random(2, np.float32), r.random(dtype=np.float32)), np.random.default_rng(2), floats(2, 5)),
    Case(Generator.random, lambda r, a: r.random(out=a), np.random.default_rng(2), POSITIVE, raises=tj.CompileError),
    Case([np.random.default_rng, RandomState, RandomState.seed], made_inside, 3, POSITIVE, also=[(-1, POSITIVE)]),
    Case([np.random.seed, RandomState.rand, RandomState.randn, RandomState.randint, RandomState.random_sample],
         legacy, POSITIVE),
]  # fmt: skip
