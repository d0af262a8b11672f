"""Lower the patterns of `match` to tests and branches."""

from __future__ import annotations

import ast
import operator
from typing import Any

from tanjit.frontend.expressions import Expressions
from tanjit.frontend.ssa import Label
from tanjit.ir import intrinsics, matching

Bindings = dict[str, Any]


class Patterns(Expressions):
    def match(self, pattern: ast.pattern, subject: Any, otherwise: Label) -> Bindings:
        """Go on if `subject` matches, with what the pattern would bind, and else to `otherwise`."""
        match pattern:
            case ast.MatchValue(value):
                self._test(otherwise, operator.eq, subject, self.value(value))
            case ast.MatchSingleton(constant):
                self._test(otherwise, operator.is_, subject, constant)
            case ast.MatchAs(inner, name):
                return (self.match(inner, subject, otherwise) if inner else {}) | ({name: subject} if name else {})
            case ast.MatchOr(patterns):
                return self._either(patterns, subject, otherwise)
            case ast.MatchSequence(patterns):
                return self._sequence(patterns, subject, otherwise)
            case ast.MatchMapping():
                return self._mapping(pattern, subject, otherwise)
            case ast.MatchClass():
                return self._instance(pattern, subject, otherwise)
            case _:
                self.refuse(f"the pattern `{ast.unparse(pattern)}`")
        return {}

    def _test(self, otherwise: Label, fn: Any, *args: Any) -> None:
        self.split(self.call(fn, *args), True, otherwise)

    def _all(self, patterns: list[ast.pattern], values: list[Any], otherwise: Label) -> Bindings:
        return {k: x for p, value in zip(patterns, values) for k, x in self.match(p, value, otherwise).items()}

    def _either(self, patterns: list[ast.pattern], subject: Any, otherwise: Label) -> Bindings:
        """Each of them binds the same names."""
        draft, done, keys = self.draft, Label(), dict[str, str]()
        for pattern in patterns:
            failed = Label()
            for name, value in self.match(pattern, subject, failed).items():
                draft.assign(keys.setdefault(name, self.temporary(name)), value)
            draft.jump(done, self.line)
            draft.place(failed, self.line)
        draft.jump(otherwise, self.line)
        draft.place(done, self.line)
        return {name: draft.read(key, self.line) for name, key in keys.items()}

    def _sequence(self, patterns: list[ast.pattern], subject: Any, otherwise: Label) -> Bindings:
        star = next((k for k, pattern in enumerate(patterns) if isinstance(pattern, ast.MatchStar)), None)
        self._test(otherwise, matching.is_sequence, subject)
        length, least = self.call(len, subject), len(patterns) - (star is not None)
        self._test(otherwise, operator.eq if star is None else operator.ge, length, least)
        bindings: Bindings = {}
        for k, pattern in enumerate(patterns):
            if isinstance(pattern, ast.MatchStar):
                if pattern.name:
                    part = self.call(slice, k, k - least or None)
                    bindings[pattern.name] = self.call(operator.getitem, self.call(list, subject), part)
            elif not (isinstance(pattern, ast.MatchAs) and pattern.name is None):
                place = k if star is None or k < star else self.call(operator.sub, length, len(patterns) - k)
                bindings |= self.match(pattern, self.call(operator.getitem, subject, place), otherwise)
        return bindings

    def _mapping(self, pattern: ast.MatchMapping, subject: Any, otherwise: Label) -> Bindings:
        self._test(otherwise, matching.is_mapping, subject)
        keys, values = [self.value(key) for key in pattern.keys], []
        for key in keys:
            self._test(otherwise, intrinsics.is_in, key, subject)
            values.append(self.call(operator.getitem, subject, key))
        bindings = self._all(pattern.patterns, values, otherwise)
        if pattern.rest:
            bindings[pattern.rest] = self.call(dict, subject)
            for key in keys:
                self.call(operator.delitem, bindings[pattern.rest], key)
        return bindings

    def _instance(self, pattern: ast.MatchClass, subject: Any, otherwise: Label) -> Bindings:
        kind, count, values = self.value(pattern.cls), len(pattern.patterns), []
        self._test(otherwise, isinstance, subject, kind)
        names = self.call(matching.positional_names, kind, count) if count else ()
        for k in range(count):
            name, key, done = self.call(operator.getitem, names, k), self.temporary(), Label()
            self.draft.assign(key, subject)
            self._test(done, operator.is_not, name, None)
            self.draft.assign(key, self._part(subject, name, otherwise))
            self.draft.place(done, self.line)
            values.append(self.draft.read(key, self.line))
        values += [self._part(subject, attribute, otherwise) for attribute in pattern.kwd_attrs]
        return self._all([*pattern.patterns, *pattern.kwd_patterns], values, otherwise)

    def _part(self, subject: Any, name: Any, otherwise: Label) -> Any:
        value = self.call(getattr, subject, name, intrinsics.UNDEFINED)
        self._test(otherwise, operator.is_not, value, intrinsics.UNDEFINED)
        return value
