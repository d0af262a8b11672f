"""What a user waits for besides arithmetic: a call, the first call, the import, and a long program's compilation."""

CALLS = ("two floats", "two small arrays")
FIRST_CALLS = ("smoothing", "pendulum", "network")
GROWTHS = ("scalars", "branches", "arrays", "loops", "stencils", "helpers", "call sites", "reactions",
           "layers", "objects", "literal", "written arguments", "nests", "popped list")  # fmt: skip
SERIES = {"calls": CALLS, "first-calls": FIRST_CALLS, "import": ("import",), "growth": GROWTHS}
