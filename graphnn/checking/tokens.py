"""From mathematics as people type and paste it to the tokens of a Python expression."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from graphnn.show.text import printable, width

LONGEST = 4_000
"""The most characters in a formula."""
DEEPEST = 100
"""The most brackets that may be open at once."""

_PLAIN = str.maketrans(
    dict.fromkeys("−–—‐‑‒", "-")
    | dict.fromkeys("·×⋅∙•∗✕⨯", "*")
    | dict.fromkeys("÷⁄∕", "/")
    | dict.fromkeys("ˆ˄", "^")
    | dict.fromkeys("\u200b\u200c\u200d\u200e\u200f\u202a\u202c\u2060\u2061\u2062\ufeff", " ")
    | {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # full-width forms
)
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_LETTER = rf"[^\W\d{_RAISED}¼-¾⅐-⅞]"

NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
NAME = rf"(?:π(?![_0-9₀-₉])|{_LETTER}(?:{_LETTER}|[0-9\u0300-\u036f′″'])*)"

_TOKEN = re.compile(
    rf"\s+|(?P<number>{NUMBER}(?![_.0-9])|[¼-¾⅐-⅞])|(?:(?:np|numpy|math|gn)\.)?(?P<name>{NAME})"
    rf"|(?P<raised>[⁻⁺]?[{_RAISED}]+)|(?P<sign>\*\*|<=|>=|[-+*/^@<>≤≥,()\[\]{{}}|√])"
)
_TWO_WAYS = "This product can be read two ways. Add * or brackets."
_SPELLING = {"^": "**", "≤": "<=", "≥": ">="}
_CLOSER = {"(": ")", "[": "]", "{": "}", "|": "|"}


class FormulaError(ValueError):
    """Typed text that cannot be read. The message points at the spot."""

    def __init__(self, problem: str, text: str = "", column: int = 0) -> None:
        start = max(0, column - 40)
        before = "…" * (start > 0) + printable(text[start:column])
        after = printable(text[column : column + 30]) + "…" * (len(text) > column + 30)
        super().__init__(f"{problem}\n    {before}{after}\n    {' ' * width(before)}^" if text else problem)


class Token(NamedTuple):
    kind: str
    """"number", "name", "function", "open", "close" or "sign"."""
    text: str
    column: int


def normalised(text: str) -> str:
    """Plain signs for typographic ones, character for character, so that columns stay the same."""
    if len(text) > LONGEST:
        raise FormulaError(
            f"This formula has {len(text):,} characters, and the limit is {LONGEST:,}. Build it in Python."
        )
    return text.translate(_PLAIN)


def canonical(name: str) -> str:
    """x₁ and x1 are one name."""
    return unicodedata.normalize("NFKC", name)


def tokenise(text: str, is_function: Callable[[str], bool]) -> list[Token]:
    """Brackets come out balanced, and products that were left implicit are written in."""
    plain, stream = normalised(text), _Stream(text)
    column = 0
    while column < len(plain):
        match = _TOKEN.match(plain, column)
        if match is None:
            raise FormulaError(_why_not(plain[column:]), text, column)
        kind, word = match.lastgroup, match[match.lastgroup or 0]
        if kind == "name":
            stream.operand(
                Token("function" if is_function(canonical(word)) else kind, canonical(word), column)
            )
        elif kind == "number":
            stream.operand(Token(kind, word if word.isascii() else str(unicodedata.numeric(word)), column))
        elif kind == "raised":
            stream.sign("**", column)
            stream.operand(Token("number", canonical(word).replace("−", "-"), column))
        elif kind == "sign":
            stream.sign(_SPELLING.get(word, word), column)
        column = match.end()
    return stream.finished()


def _why_not(rest: str) -> str:
    character = rest[0]
    if re.match(r"\.?[0-9]", rest):
        return "This is not a number. Write it like 1234.5 or 1.2e-3, and multiply with *."
    if character == "\\":
        return "LaTeX is not read. Write sin(x) for \\sin x, and a/b for \\frac{a}{b}."
    if character == "=":
        return "A formula cannot hold '='. Separate definitions with ';'."
    return f"The character {character!r} has no meaning in a formula."


class _Stream:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens: list[Token] = []
        self._open: list[tuple[str, str, int]] = []  # as typed, as Python closes it, and where

    @property
    def _last(self) -> Token:
        return self._tokens[-1] if self._tokens else Token("sign", "", 0)

    @property
    def _after_operand(self) -> bool:
        return self._last.kind in ("number", "name", "close")

    def _refuse(self, problem: str, column: int) -> FormulaError:
        return FormulaError(problem, self._text, column)

    def operand(self, token: Token) -> None:
        last = self._last
        if last.text == "√" and token.kind != "function":
            self._tokens += [
                token._replace(kind="open", text="("),
                token,
                token._replace(kind="close", text=")"),
            ]
            return
        self._require_brackets_after_function()
        if self._after_operand:
            if token.kind == "number" or (last.kind == token.kind == "name" and last.text != "π"):
                raise self._refuse("An operator is missing here. To multiply, write *.", token.column)
            self._multiply(token.column)
        self._tokens.append(token)

    def _multiply(self, column: int) -> None:
        """2x is a product, but 1/2x and e^2x are read both ways."""
        if self._last.kind == "close" and self._tokens[-2].column == self._last.column:  # √2x
            raise self._refuse(_TWO_WAYS, column)
        depth = 0
        for token in reversed(self._tokens):
            depth += (token.kind == "close") - (token.kind == "open")
            if depth < 0 or (depth == 0 and token.kind == "sign" and token.text not in ("/", "**", "-")):
                break
            if depth == 0 and token.kind == "sign":
                before = self._tokens[max(0, self._tokens.index(token) - 1)]
                if token.text == "-" and before.kind != "sign":
                    break
                raised = self._text[token.column] in _RAISED + "⁻⁺"
                if token.text != "-" and not raised:
                    raise self._refuse(_TWO_WAYS, column)
        self._tokens.append(Token("sign", "*", column))

    def _require_brackets_after_function(self) -> None:
        if self._last.kind == "function":
            name = self._last.text
            raise self._refuse(f"{name} is a function, and needs brackets: {name}(x).", self._last.column)

    def sign(self, sign: str, column: int) -> None:
        closes_bars = sign == "|" and self._after_operand and self._open and self._open[-1][0] == "|"
        if sign == "√":
            self.operand(Token("function", sign, column))
        elif sign in _CLOSER and not closes_bars:
            self._opening(sign, column)
        elif sign in _CLOSER.values():
            self._require_brackets_after_function()
            if not self._open or _CLOSER[self._open[-1][0]] != sign:
                raise self._refuse(f"This {sign} closes nothing.", column)
            self._tokens.append(Token("close", self._open.pop()[1], column))
        else:
            self._require_brackets_after_function()
            self._tokens.append(Token("sign", sign, column))

    def _opening(self, bracket: str, column: int) -> None:
        if len(self._open) == DEEPEST:
            raise self._refuse(f"Brackets are nested more than {DEEPEST} deep. Build it in Python.", column)
        indexes = bracket == "[" and self._last.kind == "name"
        if bracket == "|":
            self.operand(Token("function", "abs", column))
        elif self._after_operand and not indexes:
            self._multiply(column)
        self._open.append((bracket, "]" if indexes else ")", column))
        self._tokens.append(Token("open", "[" if indexes else "(", column))

    def finished(self) -> list[Token]:
        self._require_brackets_after_function()
        if self._open:
            bracket, _, column = self._open[-1]
            raise self._refuse(f"This {bracket} is never closed.", column)
        if not self._tokens:
            raise FormulaError("The formula is empty. Write one such as x^2 + sin(x).")
        return self._tokens
