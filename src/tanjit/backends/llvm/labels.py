"""Take the position labels of a `labelled` module through LLVM's passes and its code generator.

    %v = fmul double %x, %y  ; model.py:14     =>     %v = fmul double %x, %y, !dbg !7

LLVM keeps debug locations and drops comments. So each label becomes a location whose line is the label's number, and
afterwards a comment again. No debug information is left in the text.
"""

from __future__ import annotations

import re

from tanjit.errors import LABEL

_LABELLED = re.compile(rf"(.*)  ; ({LABEL.pattern})", re.ASCII)
_LOCATION = re.compile(r"^!(\d+) = (?:distinct )?!DILocation\(line: (\d+)", re.MULTILINE)
_DEBUG_NODE = re.compile(r'!\d+ = (distinct )?!DI|!llvm\.(dbg\.cu|module\.flags) |.*!"Debug Info Version"')
_DEBUG_ASSEMBLY = re.compile(r"\s*(\.file\s+\d|\.loc\s|\.?L(tmp|func_begin)\d+:)")
_DEBUG_SECTION = re.compile(r"\s*\.section\s+(\.debug_|__DWARF)")
_DEBUG_PTX = re.compile(r"\s*(\.file\s|\.loc\s|\$L__(tmp|func_begin|func_end)\d+:)")


class Labels:
    def __init__(self, text: str) -> None:
        self.numbers: dict[str, int] = {}
        self._first = 1 + max(map(int, re.findall(r"^!(\d+) = ", text, re.MULTILINE)), default=-1)
        self._nodes: dict[str, str] = {}
        self.located = self._locate(text)
        """The module with debug locations, for LLVM."""
        self._names = ["", *self.numbers]

    def _node(self, contents: str) -> str:
        return self._nodes.setdefault(contents, f"!{self._first + len(self._nodes)}")

    def _locate(self, text: str) -> str:
        file = self._node('!DIFile(filename: "labels", directory: "")')
        unit = self._node(f"distinct !DICompileUnit(language: DW_LANG_C, file: {file}, emissionKind: LineTablesOnly)")
        kind = self._node("!DISubroutineType(types: !{})")
        version = self._node('!{i32 2, !"Debug Info Version", i32 3}')
        functions = re.split(r"^(?=define )", text, flags=re.MULTILINE)
        for k, function in enumerate(functions):
            lines = function.split("\n")
            if "noinline" not in lines[0] and not any(map(_LABELLED.fullmatch, lines)):
                continue  # when it is inlined, it takes the location of the call
            scope = self._node(
                f'distinct !DISubprogram(name: "f{k}", file: {file}, type: {kind}, unit: {unit},'
                " spFlags: DISPFlagDefinition)"
            )
            end = lines.index("}")
            lines[:end] = [f"{lines[0].removesuffix('{')}!dbg {scope} {{", *(self._at(x, scope) for x in lines[1:end])]
            functions[k] = "\n".join(lines)
        nodes = [f"{name} = {contents}" for contents, name in self._nodes.items()]
        roots = [f"!llvm.dbg.cu = !{{{unit}}}", f"!llvm.module.flags = !{{{version}}}"]
        return "\n".join(["".join(functions), *roots, *nodes, ""])

    def _at(self, line: str, scope: str) -> str:
        found = _LABELLED.fullmatch(line)
        if not found and " call " not in line:  # a call must have a location, in case it is inlined
            return line
        number = self.numbers.setdefault(found[2], len(self.numbers) + 1) if found else 0
        return f"{found[1] if found else line}, !dbg {self._node(f'!DILocation(line: {number}, scope: {scope})')}"

    def in_module(self, text: str) -> str:
        """What LLVM made of `located`, with labels again."""
        names = {node: self._names[int(number)] for node, number in _LOCATION.findall(text)}
        lines = []
        for line in text.split("\n"):
            if found := re.search(r",? !dbg !(\d+)", line):
                name = names.get(found[1])
                lines.append(line[: found.start()] + line[found.end() :] + (f"  ; {name}" if name else ""))
            elif not _DEBUG_NODE.match(line):
                lines.append(line)
        return "\n".join(lines)

    def in_assembly(self, text: str) -> str:
        """The assembly for `located`, with labels in place of its line table."""
        lines, name, debugging = [], "", False
        for line in text.split("\n"):
            words = line.split()
            if words[:1] in ([".section"], [".text"], [".data"], [".bss"]):
                debugging = bool(_DEBUG_SECTION.match(line))
            if words[:1] == [".loc"] or line.lstrip(".L").startswith("func_end"):
                name = self._names[int(words[2])] if words[0] == ".loc" else ""
            if not debugging and not _DEBUG_ASSEMBLY.match(line):
                instruction = line.startswith("\t") and not line.startswith("\t.")
                lines.append(f"{line}  # {name}" if name and instruction else line)
        return "\n".join(lines)

    def in_ptx(self, text: str) -> str:
        """As `in_assembly`. PTX has its debug sections at the end."""
        lines, name = [], ""
        for line in text.partition("\t.section")[0].replace(", debug\n", "\n").split("\n"):
            words = line.split()
            if words[:1] == [".loc"] or line == "}":
                name = self._names[int(words[2])] if words[0] == ".loc" else ""
            if not _DEBUG_PTX.match(line):
                instruction = line.endswith(";") and not line.startswith("\t.")
                lines.append(f"{line}  // {name}" if name and instruction else line)
        return "\n".join(lines)
