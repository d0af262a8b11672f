import numpy as np
from oracle import agree, check_gradient, uniform


def test_long_masks_of_any_density():
    def f(a, limit):
        mask = a > limit
        return np.nonzero(mask), a[mask], a[0][mask[0]], np.nonzero(mask.T)

    agree(f, *((uniform(5, n), limit) for n in (63, 64, 65, 500) for limit in (-2.0, 0.0, 0.99, 2.0)))


def test_a_mask_that_changes_between_two_uses_is_scanned_again():
    def f(a, given, again):
        mask = a > 0
        first, head = a[mask], mask[:9]
        head[...] = True
        second = a[mask]
        if again:
            np.logical_not(mask, mask)
        third = a[given]
        given[3] = not given[3]
        return first, second, a[mask], third, a[given]

    agree(f, (uniform(99), uniform(99, seed=1) > 0, True), (uniform(99), uniform(99, seed=1) > 0, False))


def test_writing_to_the_indices_of_a_mask_leaves_the_mask_alone():
    def f(a):
        mask = a > 0
        before, (places,) = a[mask], np.nonzero(mask)
        places[...] = 0
        return before, a[mask], places

    agree(f, (uniform(99),))


def test_the_gradient_of_repeated_masked_updates():
    def f(a, c):
        for _ in range(3):
            mask = np.abs(a) < 0.7
            a[mask] = a[mask] ** 2 + c[mask]
        return np.sum(a * c)

    check_gradient(f, uniform(70), uniform(70, seed=1))
