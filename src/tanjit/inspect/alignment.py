"""Find the LLVM instruction that each instruction of a SPIR-V disassembly comes from.

SPIR-V keeps the names of functions and blocks, and no more. But it is written without optimisation, so within a block
the two texts have nearly the same operations in the same order, and can be aligned as in a diff.
"""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator

Blocks = dict[tuple[str, str], list[tuple[int, str]]]
"""By the names of the function and the block: each instruction's line, and its kind in LLVM's words."""

_KINDS = {
    "add": "IAdd", "sub": "ISub", "mul": "IMul", "srem": "SRem", "urem": "UMod", "fneg": "FNegate",
    "and": "(Bitwise|Logical)And", "or": "(Bitwise|Logical)Or", "xor": "BitwiseXor|LogicalNot.*",
    "shl": "ShiftLeft.*", "lshr": "ShiftRightLogical", "ashr": "ShiftRightArithmetic",
    "fcmp": "FOrd.*|FUnord.*|Ordered|Unordered", "icmp": "I(Not)?Equal|[SU](Less|Greater)Than.*",
    "sitofp": "ConvertSToF", "fptosi": "ConvertFToS", "sext": "SConvert", "getelementptr": ".*AccessChain",
    "call": "ExtInst|FunctionCall|CompositeExtract|ControlBarrier|BitCount", "br": "Branch.*", "ret": "Return.*",
}  # fmt: skip
"""Those whose names differ by more than their case."""
_KIND = re.compile("|".join(f"(?P<_{kind}>{pattern})" for kind, pattern in _KINDS.items()))


def aligned(spirv: list[str], llvm: list[str]) -> Iterator[tuple[int, int]]:
    """Pairs of lines. An instruction with no match, such as the cast before a load, goes with the next that has one."""
    sources = _llvm_blocks(llvm)
    for name, block in _spirv_blocks(spirv).items():
        source = sources.get(name)
        if not source:
            continue
        written, read = ([kind for _, kind in x] for x in (block, source))
        matcher = difflib.SequenceMatcher(None, written, read, autojunk=False)
        matches = {i + k: j + k for i, j, size in matcher.get_matching_blocks() for k in range(size)}
        j = len(source) - 1
        for i in reversed(range(len(block))):
            j = matches.get(i, j)
            yield block[i][0], source[j][0]


def _llvm_blocks(lines: list[str]) -> Blocks:
    blocks: Blocks = defaultdict(list)
    function = block = ""
    for k, line in enumerate(lines):
        if found := re.match(r"define .*?@([\w.]+)\(", line):
            function = found[1]
        elif found := re.match(r"([\w.]+):", line):
            block = found[1]
        elif found := re.match(r"  (?:%\S+ = )?([a-z]+)", line):
            blocks[function, block].append((k, found[1]))
    return blocks


def _spirv_blocks(lines: list[str]) -> Blocks:
    names = dict(re.findall(r'OpName (%\w+) "(.*)"', "\n".join(lines)))
    blocks: Blocks = defaultdict(list)
    function = block = ""
    for k, line in enumerate(lines):
        match re.findall(r"^\s*(?:(%\w+) = )?Op(\w+)", line):
            case [(result, "Function")]:
                function, block = names.get(result, ""), ""
            case [(result, "Label")]:
                block = names.get(result, "")
            case [(_, op)] if block and op != "FunctionEnd":
                found = _KIND.fullmatch(op)
                kind = found.lastgroup[1:] if found and found.lastgroup else op.lower()
                blocks[function, block].append((k, "" if "%__spirv_BuiltIn" in line else kind))
    return blocks
