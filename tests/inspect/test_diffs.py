import random

from tanjit.inspect import diffs
from tanjit.inspect.origins import Row


def diff(before, after):
    changes = diffs.diff([Row(line) for line in before], [Row(line) for line in after])
    return [sign if sign == "@" else sign + (before if sign == "-" else after)[k] for sign, k in changes]


def edits(before, after):
    return [line for line in diff(before, after) if line[0] in "+-"]


def test_a_statement_is_known_by_its_operands():
    before = ["1: (%1, %2)", "  %3 = f(%1)", "  %4 = f(%2)", "  %5 = g(%3)", "  %6 = g(%4)", "  return %6"]
    assert edits(before, ["1: (%1, %2)", "  %3 = f(%2)", "  %4 = g(%3)", "  return %4"]) == [
        "-  %3 = f(%1)",
        "-  %5 = g(%3)",
    ]


def test_another_operand_is_a_change_and_an_operand_that_is_made_anew_is_not():
    before = ["1: (%1, %2)", "  %3 = f(%1)", "  %4 = g(%3)"]
    assert edits(before, [*before[:2], "  %4 = g(%2)"]) == ["-  %4 = g(%3)", "+  %4 = g(%2)"]
    assert edits(before, [before[0], "  %3 = h(%1)", before[2]]) == ["-  %3 = f(%1)", "+  %3 = h(%1)"]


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
            gained = after.count(letter) - before.count(letter)
            assert changes.count(f"+{letter}") - changes.count(f"-{letter}") == gained
