"""What the generators of programs share."""

import random


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class Dice:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, p: float) -> bool:
        return self.random.random() < p
