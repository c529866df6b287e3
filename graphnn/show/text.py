"""How a number and a name are written, as text and as LaTeX."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

MINUS = "−"

_SUBSCRIPTS = dict(zip("0123456789,aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉,ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True))
_SUPERSCRIPTS = dict(zip("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻", strict=True))
_LOWERED = "".join(_SUBSCRIPTS.values()).replace(",", "")

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon "
    "phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", strict=True))
_ACCENTS = {"hat": "\u0302", "tilde": "\u0303", "bar": "\u0304"}

# Math-mode commands only: MathJax, which notebooks use, does not read commands inside \text.
_COMMANDS = {
    **{letter: f"\\{name} " for name, letter in _GREEK.items()},
    **{special: f"\\{special}" for special in "{}_&#%$ "},
    **{sign: f"{{{sign}}}" for sign in "<>:=+*,;[]|"},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
    **{
        sign: f"{{\\{command}}}"
        for sign, command in re.findall(
            r"(\S)(\S+)",
            r"\backslash ~sim ^wedge ∂partial ∇nabla ∞infty →to ←leftarrow ∘circ ·cdot ×times ≤le ≥ge ≠ne "
            r"∧wedge ∨vee ⊻veebar ¬neg ⊕oplus ⊗otimes ⊙odot √surd …ldots ‖| ℓell µmu ϵepsilon ϕphi "
            r"ϑvartheta ςvarsigma ±pm ≜triangleq ⟨langle ⟩rangle ‹langle ›rangle «ll »gg",
        )
    },
    **dict.fromkeys("'′", r"{}^{\prime}"),
    **dict.fromkeys('"″', r"{}^{\prime\prime}"),
    "ε": r"\varepsilon ",
    "-": r"\text{-}",
    "`": r"\grave{\ }",
    "ᵀ": r"{}^{\top}",
    MINUS: "{-}",
}

# A stem, perhaps with an accent and primes; then an index after an underscore, in digits, or already lowered.
_NAME = re.compile(
    r"(?P<stem>[^\W\d_]+?[\u0302-\u0304]?)(?:_(?P<accent>hat|tilde|bar))?(?P<primes>[′″]*)"
    rf"(?:_(?P<word>[^\W_]+(?:[_,][^\W_]+)*)|(?P<index>[0-9]+(?:[_,][0-9]+)*)|(?P<low>[{_LOWERED}][{_LOWERED},]*))?"
)


def number(value: Any, digits: int = 4) -> str:
    """A number to so many significant digits, with a true minus sign and never −0.

    Examples
    --------
    >>> number(-0.041718), number(-0.0), number(123456), number(2.5e-9)
    ('−0.04172', '0', '123456', '2.5e−9')
    """
    x = float(value) + 0.0  # adding 0 turns −0 into 0
    if not math.isfinite(x):
        return "NaN" if math.isnan(x) else "∞" if x > 0 else f"{MINUS}∞"
    # Seventeen digits would show 0.1 as 0.10000000000000001.
    written = repr(x).removesuffix(".0") if digits >= 17 else f"{x:.{digits}g}"
    mantissa, _, exponent = written.partition("e")
    if exponent:
        written = f"{x:.0f}" if 0 < int(exponent) < 7 else f"{mantissa}e{int(exponent)}"
    return written.replace("-", MINUS)


def latex_number(value: Any, digits: int = 4) -> str:
    r"""`number`, for math mode.

    Examples
    --------
    >>> print(latex_number(-2.5e-9))
    -2.5 \times 10^{-9}
    """
    written = number(value, digits).replace(MINUS, "-").replace("∞", r"\infty")
    mantissa, _, exponent = written.partition("e")
    if exponent:
        return re.sub(r"^(-?)1 \\times ", r"\1", rf"{mantissa} \times 10^{{{exponent}}}")
    return written.replace("NaN", r"\mathrm{NaN}")


def numbers(values: Any, digits: int = 4, most: int = 6) -> str:
    """A number or an array on one line. An array of more than `most` elements is summed up.

    Examples
    --------
    >>> numbers([[1, -2], [0.5, 0]]), numbers(np.arange(12).reshape(3, 4))
    ('[[1, −2], [0.5, 0]]', '⟨3×4 values, 0 to 11⟩')
    """
    return _array(np.asarray(values, np.float64), lambda x: number(x, digits), most, str)


def latex_numbers(values: Any, digits: int = 4, most: int = 6) -> str:
    """`numbers`, for math mode."""
    return _array(np.asarray(values, np.float64), lambda x: latex_number(x, digits), most, latex_words)


def _array(values: Any, write: Callable[[Any], str], most: int, words: Callable[[str], str]) -> str:
    if not values.ndim:
        return write(values)
    if values.size > most:
        opening = words(f"⟨{'×'.join(map(str, values.shape))} values, ")
        least, greatest = write(values.min()), write(values.max())
        span = words("all ") + least if values.min() == values.max() else least + words(" to ") + greatest
        return opening + span + words("⟩")
    return f"[{', '.join(_array(part, write, most, words) for part in values[:most])}]"


def subscript(index: object) -> str:
    """Lowered characters where Unicode has them all, and otherwise an underscore."""
    plain = str(index)
    return "".join(map(_SUBSCRIPTS.__getitem__, plain)) if set(plain) <= set(_SUBSCRIPTS) else f"_{plain}"


def superscript(whole: int) -> str:
    """A whole number in raised digits."""
    return "".join(_SUPERSCRIPTS[digit] for digit in str(whole).replace("-", MINUS))


def printable(words: str) -> str:
    """The words on one line: control characters are spelled out, and all else stays as typed."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in words)


def width(words: str) -> int:
    """How many columns the words take in a terminal."""
    return sum(map(_character_width, words))


@cache
def _character_width(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def name_parts(typed: str) -> tuple[str, str] | None:
    """The letter or word of a name, and its index; None if the name is not of that form."""
    parts = _NAME.fullmatch(typed) if len(typed) <= 100 else None
    if parts is None:
        return None
    stem = _GREEK.get(parts["stem"], parts["stem"]) + _ACCENTS.get(parts["accent"], "") + parts["primes"]
    index = parts["word"] or parts["index"] or unicodedata.normalize("NFKC", parts["low"] or "")
    if index and not index.isdigit() and not is_letter(stem):
        return None  # learning_rate is two words, not a word with an index
    return unicodedata.normalize("NFC", stem), index.replace("_", ",")


def name(typed: str) -> str:
    """A name with its Greek letter, accent and subscript. Any other name stays as typed.

    Examples
    --------
    >>> [name(typed) for typed in ("w5", "theta_ij", "z_hat", "learning_rate", "a<b>")]
    ['w₅', 'θᵢⱼ', 'ẑ', 'learning_rate', 'a<b>']
    """
    parts = name_parts(typed)
    if parts is None:
        return printable(typed)
    stem, index = parts
    if "," in index and not re.fullmatch(r"[0-9i-n,]+", index):  # w_x_h would not match its neighbour w_h_y
        return stem + "_" + typed[-len(index) :]
    return stem + subscript(index)


def latex_name(typed: str) -> str:
    r"""`name`, for math mode. Whatever the name holds, it is text and never a command.

    Examples
    --------
    >>> print(latex_name("theta_ij"), latex_name("50%"))
    \theta_{ij} \mathrm{50\%}
    """
    parts = name_parts(typed)
    if parts is None:
        return latex_words(typed)
    stem, index = parts
    bare = stem.rstrip("′″")
    primes = "'" * (stem.count("′") + 2 * stem.count("″"))
    lowered = index if re.fullmatch(r"[0-9,]+|[a-zA-Z][0-9]*|[i-n,]+|", index) else latex_words(index)
    letter = f"{{{_latex_letter(bare)}{primes}}}" if primes else _latex_letter(bare)
    return letter + (f"_{{{lowered}}}" if index else "")


def _latex_letter(stem: str) -> str:
    """A letter is set in italics, and a word upright."""
    return _latex_character(stem).replace(" ", "") if is_letter(stem) else latex_words(stem)


def is_letter(stem: str) -> bool:
    """Whether the stem of a name is one letter, apart from accents and primes."""
    return sum(map(str.isalpha, stem)) == 1 and not any(map(str.isnumeric, stem))


def latex_words(words: str) -> str:
    """Any text, upright and as typed, for math mode."""
    characters = re.findall(".[\u0302-\u0304]?", printable(words))
    return rf"\mathrm{{{''.join(map(_latex_character, characters))}}}"


def _latex_character(character: str) -> str:
    """One character, which may carry an accent."""
    letter, *marks = list(unicodedata.normalize("NFD", character))
    accents = [command for command, mark in _ACCENTS.items() if [mark] == marks]
    if accents:
        return f"\\{accents[0]}{{{_latex_character(letter)}}}"
    if character in _COMMANDS or character.isascii():
        return _COMMANDS.get(character, character)
    kind, _, code = unicodedata.decomposition(character[0]).partition(" ")
    if kind in ("<sub>", "<super>") and " " not in code:
        return f"{{}}{'_' if kind == '<sub>' else '^'}{{{_latex_character(chr(int(code, 16)))}}}"
    return rf"\text{{{character}}}"
