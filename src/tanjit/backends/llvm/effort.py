"""How hard LLVM works on some code. Results have the same bits at each effort, since none reorders arithmetic."""

from __future__ import annotations

import enum


class Effort(enum.IntEnum):
    NONE = 0
    """Quick instruction selection and register allocation, for straight-line code that runs once in a call."""
    LIGHT = 1
    """Inlining, promotion to registers and peepholes. Core has hoisted and shared, and vector loops are our own."""
    FULL = 2
    """O2, for scalar loops and for formulas that have work in common."""

    @property
    def heading(self) -> str:
        """The first line of a module that asks for it."""
        return f"; effort {self.name}\n"

    @staticmethod
    def of(text: str) -> Effort:
        return next((effort for effort in Effort if text.startswith(effort.heading)), Effort.FULL)
