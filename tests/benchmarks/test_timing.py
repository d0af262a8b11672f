from benchmarks.harness.timing import ENOUGH_SECONDS, interleaved


def test_contenders_take_turns_in_rotating_order_and_a_slow_one_sits_out():
    order = []

    def turn(name, seconds):
        return lambda: order.append(name) or [seconds]

    *_, samples = interleaved([turn("a", 0.1), turn("b", 0.2), turn("c", ENOUGH_SECONDS)], rounds=2)
    assert "".join(order) == "abcba"
    assert samples == [[0.1, 0.1], [0.2, 0.2], [ENOUGH_SECONDS]]
