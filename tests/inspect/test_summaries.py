from tanjit.errors import Line, in_callee
from tanjit.inspect.findings import Finding, Topic
from tanjit.inspect.summaries import summed_up

HERE = (Line(1, __file__),)


def loops(position, count):
    return [Finding(position, f"loop {k}", topic=Topic.LOOP) for k in range(count)]


def test_a_crowded_line_keeps_what_may_be_slow_and_counts_the_rest():
    found = summed_up([*loops(HERE, 12), Finding(HERE, "slow", True, topic=Topic.LOOP), Finding(HERE, "calls LAPACK")])
    assert list(map(str, found)) == [*(f"loop {k}" for k in range(5)), "slow", "calls LAPACK", "and also 7 loops"]


def test_a_few_findings_in_library_code_are_shown_in_full():
    assert summed_up(few := loops(in_callee(HERE), 3)) == few


def test_a_librarys_tapes_are_added_and_its_calls_into_python_stay():
    inside = in_callee(HERE)
    tapes = [Finding(inside, "a tape", True, topic=Topic.TAPE, tape_bytes=n) for n in (1000, 2000)]
    assert [x.bulleted for x in summed_up([*tapes, *loops(inside, 4), Finding(inside, "calls Python", True)])] == [
        "! calls Python",
        "! the library code that it calls fills a tape: up to 3 kB if it is kept whole",
        "- the library code that it calls has 4 loops",
    ]


def test_a_librarys_slow_loop_is_not_marked():
    slow = Finding(in_callee(HERE), "not vectorised", True, topic=Topic.LOOP)
    assert [x.bulleted for x in summed_up([slow])] == ["- the library code that it calls has 1 loop"]
