"""Values whose type, shape or identity depends on the path taken."""

import numpy as np
import pytest
from oracle import agree, check_gradient, uniform

PROGRAMS = []


def program(f):
    PROGRAMS.append(f)
    return f


@program
def an_array_shrinks_in_a_loop(x, n):
    for _ in range(min(n, len(x) - 1)):
        x = x[1:] - 0.5 * x[:-1]
    return np.sum(x * x)


@program
def an_array_changes_length_in_one_branch(x, n):
    y = x[:2] if x[n] > 0 else x
    return np.sum(np.sin(y) * y[::-1]) + len(y)


@program
def a_number_becomes_an_array(x, n):
    velocity = 0
    for i in range(n):
        velocity = 0.5 * velocity + x * x[i]
    return np.sum(velocity * x)


@program
def an_array_becomes_a_matrix(x, n):
    y = x
    for _ in range(n):
        y = np.sin(y) * x[:, None]
    return y.sum()


@program
def none_until_something_is_found(x, n):
    found = None
    for i in range(n):
        if x[i] > 0:
            found = (i, x[i:])
    if found is None:
        return x[0]
    found[1][0] *= x[-1]
    return np.sum(x**2) * found[0]


@program
def a_layout_depends_on_the_path(x, n):
    m = x[:, None] * np.cos(x)
    for i in range(n):
        m = m.T if i % 2 else m[::-1]
        m[0] += m[:, 1] * x
    return np.sum(m @ m)


@program
def a_buffer_outlives_the_iteration_that_made_it(x, n):
    previous = current = x
    for _ in range(n):
        previous, current = current, np.sin(current)
        previous[0] = current[1] * previous[2]
        current[1:] += 0.25 * previous[:-1]  # undamped, 20 iterations turn one ULP of `x` into thousands
    return previous @ current + x.sum()


@program
def two_names_come_to_share_a_buffer(x, n):
    a, b = x * 2, x * 3
    for i in range(n):
        a[1:] = b[:-1] * x[1:]
        if i == 1:
            b = a
    return a @ b


@program
def a_list_holds_one_buffer_twice(x, n):
    rows = []
    for i in range(n):
        rows.append(x * i if i % 2 else x)
    for row in rows:
        row[1:] *= row[:-1]
    return np.sum(x) + len(rows)


@program
def a_list_has_two_names(x, n):
    first = second = [x[0]]
    for i in range(n):
        first.append(second[-1] * x[i])
    return sum(second)


@program
def a_dict_is_carried_by_a_loop(x, n):
    state = {"x": x, "t": 0.0}
    for _ in range(n):
        state["x"] = np.sin(state["x"] + state["t"])
        state["t"] += state["x"][0]
    return state["t"] + x[1]


@program
def a_function_is_chosen_at_run_time(x, n):
    f = np.sin if x[n] > 0 else lambda y: y * x[0]
    return np.sum(f(f(x)))


@program
def an_inner_loop_returns(x, n):
    for i in range(n):
        for j in range(i):
            if x[i] * x[j] > 0.05:
                return x[i] * x[j]
            if x[j] < -0.5:
                break
        else:
            x[i] *= 1.5
            continue
        x[0] += x[i] ** 2
    return x @ x


@program
def a_condition_in_a_loop_that_never_runs_proves_nothing(x, n):
    for _ in range(n - 2):
        x[n - 3] += 1.0
    return x[n - 3] ** 2 + np.sum(x[n - 3 :] ** 2)


@program
def a_bound_that_one_arm_knows_stays_in_that_arm(x, n):
    k = n - 2
    total = np.sum(x[:k] ** 2) if k >= 0 else x[k]
    return total * np.sum(x[:k]) * x[k]


@program
def the_counter_is_rebound_and_read_afterwards(x, n):
    i = 0
    for i in range(n):
        i = len(x) - 1 - i
        x[i] *= x[0]
    return x[i] * x.sum()


@program
def a_loop_sees_writes_to_what_it_iterates_over(x, n):
    total = x[0]
    for i, (a, b) in enumerate(zip(x, reversed(x))):
        x[(i + n) % len(x)] = np.sin(a * b + total)
        total += a
    return total


@program
def a_total_that_starts_as_zero_becomes_an_array_in_nested_loops(x, n):
    total = 0
    for j in range(n):
        for k in range(n + j):
            total += np.sin(x + k) / 9
    return x[0] + np.sum(total * total)


@program
def a_zip_of_a_tuple_and_a_list_of_run_time_length(x, n):
    kept = [v for v in x if v > x[n]]
    return x[0] + sum([a * b for a, b in zip(kept, (x[1], 2.0, x[2]))])


@program
def integers_index_through_a_written_table(x, n):
    order = np.arange(len(x))
    total = x[0]
    for i in range(n):
        total += np.sum(x[order] ** 2 * np.arange(len(x))) * x[order[0]]
        order[0], order[i] = order[i], order[0]
    return total


@program
def a_mask_changes_as_the_loop_goes(x, n):
    for _ in range(n):
        mask = x > x.mean()
        x[mask] = np.sin(x[mask] + 0.05 * x[~mask].sum())
    return x @ x


@program
def a_zero_dimensional_array_is_updated_in_place(x, n):
    total = np.array(x[0])
    alias = total
    for i in range(n):
        total *= np.sin(x[i] + alias)
    return alias[()]


@program
def precisions_and_kinds_mix(x, n):
    z = np.zeros(len(x), complex)
    for i in range(n):
        z[i:] += np.exp(1j * x[i:]) * z[0].conjugate() + x[i]
    return np.sum(np.abs(z + 1) ** 2)


@program
def a_recursive_call_returns_a_view_that_is_written(x, n):
    def tail(y, k):
        return y if k == 0 or len(y) < 3 else tail(y[1:], k - 1)

    tail(x, n)[:2] *= x[0]
    return np.sum(x**3)


@pytest.mark.parametrize("f", PROGRAMS)
def test_values_and_writes_are_pythons_at_every_size_and_count(f):
    def strong(x, n):
        return np.float64(f(x, n))

    agree(
        strong, *((uniform(size, seed=n + 1), n) for size in (7, 12, 4) for n in (3, 0, 1, 2, 6, -1, 20)), raises=True
    )


@pytest.mark.parametrize("f", PROGRAMS)
def test_gradients_match_finite_differences(f):
    check_gradient(f, uniform(7), 5, order=2)
