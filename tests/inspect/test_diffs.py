import random

from tanjit.inspect.diffs import diff


def test_new_numbers_are_no_change():
    assert diff(["1:", "  %2 = f(%1)", "  br 2"], ["4:", "  %7 = f(%3)", "  br 5"]) == []


def test_a_diff_has_the_change_and_a_little_around_it():
    before = [f"step {k}" for k in range(20_000)]
    after = [*before[:9_000], "new", *before[9_001:]]
    assert diff(before, after) == [
        *("@", " step 8998", " step 8999", "-step 9000", "+new", " step 9001", " step 9002", "@")
    ]


def test_a_diff_accounts_for_every_line():
    rng = random.Random(0)
    for _ in range(200):
        before, after = (rng.choices("abcd", k=rng.randrange(30)) for _ in range(2))
        changes = diff(before, after)
        for letter in "abcd":
            assert changes.count(f"+{letter}") - changes.count(f"-{letter}") == after.count(letter) - before.count(
                letter
            )
