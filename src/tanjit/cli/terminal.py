"""Colour, which only a terminal gets, and not one whose user has set NO_COLOR."""

from __future__ import annotations

import re
import sys
from typing import TextIO

from tanjit.errors import LABEL
from tanjit.ir.display import takes_colour

BOLD, FAINT, RED, GREEN, MAGENTA, CYAN = 1, 2, 31, 32, 35, 36
Styles = dict[str, int]
"""By regular expression. The first that matches at a place wins."""

CODE: Styles = {
    rf"  [#;] {LABEL.pattern}$": FAINT,
    r'"(?:[^"\\\n]|\\.)*"': GREEN,
    r"[%@][\w.]+": CYAN,
    r"^[\w.]+:|\b(?:br|unless|return|ret|def|define|declare|ENTRY|ROOT)\b": MAGENTA,
}
EXPLANATION: Styles = {r"^ +! .*": RED, r"\A.*|^\S+:\d+(?=  |$)": BOLD}
HEADINGS: Styles = {r"^\w+:": BOLD}


def painted(text: str, style: int, stream: TextIO) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if takes_colour(stream) else text


def say(text: str, styles: Styles) -> None:
    pattern, codes = "|".join(f"({each})" for each in styles), list(styles.values())

    def paint(found: re.Match[str]) -> str:
        return painted(found[0], codes[(found.lastindex or 1) - 1], sys.stdout)

    print(re.sub(pattern, paint, text.rstrip("\n"), flags=re.MULTILINE))
