"""A dict from outside whose keys are objects or functions. Each key is the same object under any other name."""

import dataclasses

import pytest

import tanjit as tj


class Layer:
    def __init__(self, weight):
        self.weight = weight


@dataclasses.dataclass(unsafe_hash=True)
class Site:
    weight: float
    label: int = dataclasses.field(default=0, compare=False)


def function(weight):
    def constant():
        return weight

    return constant


def looked_up(table, key):
    return table.get(key, 0.5), key in table, key in set(table), list(table).count(key)


def compared(table, key):
    return [own is key for own in table], [own == key for own, _ in table.items()]


def by_its_own_keys(table, key):
    return [table[own] for own in table], {(own, 1): x for own, x in table.items()}.get((key, 1), 0.5)


def copied(table, key):
    other = dict(table)
    other[key] = 7.0
    return list(other.values())


def popped(table, key):
    return table.pop(key, None), table.popitem()[0] is key, len(table)


@pytest.mark.parametrize("make", [Layer, Site, function])
@pytest.mark.parametrize("f", [looked_up, compared, by_its_own_keys, copied, popped])
def test_a_key_is_the_object_that_is_passed_beside_it(f, make):
    def outcome(g, is_own):
        keys = [make(0.0), make(1.0)]
        return g({keys[0]: 1.0, keys[1]: 2.0}, keys[1] if is_own else make(1.0))

    compiled = tj.jit(f)
    for is_own in (False, True, False):
        assert outcome(compiled, is_own) == outcome(f, is_own)


def test_a_captured_dict_finds_an_argument():
    layers = [Layer(float(k)) for k in range(20)]
    rates = {layer: 2 * layer.weight for layer in layers}
    compiled = tj.jit(lambda layer: rates[layer] + sum(rates[own] * own.weight for own in rates), strict=True)
    assert [compiled(layers[k]) for k in (3, 4)] == [4946.0, 4948.0]


def test_a_change_to_an_object_shows_in_the_key():
    def f(table, layer):
        layer.weight = 5.0
        return [own.weight for own in table]

    layer = Layer(1.0)
    assert tj.jit(f)({Layer(0.0): 1, layer: 2}, layer) == [0.0, 5.0]


def test_an_equal_key_of_the_next_call_has_its_own_attributes():
    compiled = tj.jit(lambda table: [site.label for site in table])
    assert [compiled({Site(1.0, label): 0}) for label in (3, 4)] == [[3], [4]]
