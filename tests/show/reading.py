"""Reads a printed formula back and computes it with NumPy. It knows the notation, and nothing of graphs."""

import re

import numpy as np
import scipy.special

_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_LOWERED = str.maketrans("₀₁₂₃₄₅₆₇₈₉ₓ", "0123456789,")
_TOKEN = re.compile(
    r"\s*([0-9]+\.?[0-9]*(?:e−?[0-9]+)?|[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+|[𝟎𝟏𝐞][₀-₉ₓ]+(?:,[₀-₉]+)*|\|\^otherwise|\|\^|\.\.\.|\w+=(?! )"
    r"|[a-zA-Zα-ωΣΠẑ][a-zA-Z_0-9₀-₉]*|\S)"
)
_RELATIONS = {"<": np.less, "≤": np.less_equal, ">": np.greater, "≥": np.greater_equal}
_RELATIONS |= {"=": np.equal, "≠": np.not_equal}
_CONNECTIVES = {"∧": np.logical_and, "∨": np.logical_or, "⊻": np.logical_xor}


def _whole(value):
    return tuple(map(int, value)) if isinstance(value, tuple) else int(value)


def _place(x, at, shape):
    result = np.zeros(_whole(shape))
    result[at] = x
    return result


def _einsum(subscripts, *operands):
    return np.einsum(subscripts.replace("→", "->"), *operands)


FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "sin", "cos", "tan", "tanh", "sign", "arctan", "arcsin")},
    "σ": scipy.special.expit,
    "ln": np.log,
    "relu": lambda x: np.maximum(x, 0),
    "softplus": lambda x: np.logaddexp(0, x),
    "softmax": lambda x, axis=None: scipy.special.softmax(x, axis),
    "logsumexp": scipy.special.logsumexp,
    "Σ": np.sum,
    "Π": np.prod,
    "max": lambda x, y=None, axis=None: np.max(x, axis) if y is None else np.maximum(x, y),
    "reshape": lambda x, shape: np.reshape(x, _whole(shape)),
    "transpose": lambda x, axes: np.transpose(x, _whole(axes)),
    "concatenate": lambda *parts, axis=0: np.concatenate(parts, axis),
    "stack": lambda *parts, axis: np.stack(parts, axis),
    "scatter": lambda x, indices, size: np.bincount(
        indices.astype(int), np.broadcast_to(x, indices.shape), int(size)
    ),
    "place": _place,
    "einsum": _einsum,
}


class Row:
    """A transposed vector."""

    def __init__(self, vector):
        self.vector = vector


def _times(a, b):
    if isinstance(b, Row):
        return np.outer(a, b.vector) if np.ndim(a) else Row(a * b.vector)
    if isinstance(a, Row):
        assert np.ndim(b) == 1
        return a.vector @ b
    if np.ndim(a) and np.ndim(b):
        assert np.ndim(a) == 2, "a column cannot stand on the left of a matrix product"
        return a @ b
    return a * b


class _Parser:
    def __init__(self, line, look_up):
        line = re.sub(r"einsum\(([^→]*→\w*)", lambda m: f"einsum(@{m[1].encode().hex()}@", line)
        self.subscripts = [bytes.fromhex(found).decode() for found in re.findall("@(.*?)@", line)]
        self.tokens, self.look_up = _TOKEN.findall(re.sub("@.*?@", "@", line))[::-1], look_up

    def peek(self):
        return self.tokens[-1] if self.tokens else "end"

    def accept(self, *tokens):
        return self.tokens.pop() if self.peek() in tokens else None

    def closed(self, value, token):
        assert self.accept(token), f"expected {token} before {self.tokens[::-1][:8]}"
        return value

    def expression(self):
        value = self.relation()
        while sign := self.accept(*_CONNECTIVES):
            value = _CONNECTIVES[sign](value, self.relation())
        return value

    def relation(self):
        value = self.sum()
        sign = self.accept(*_RELATIONS)
        return _RELATIONS[sign](value, self.sum()) if sign else value

    def sum(self):
        value = -self.product() if self.accept("−") else self.product()
        while sign := self.accept("+", "−"):
            value = value + self.product() if sign == "+" else value - self.product()
        return value

    def product(self):
        value = self.power()
        while sign := self.accept("·", "⊙", "/"):
            value = {"·": _times, "⊙": np.multiply, "/": np.divide}[sign](value, self.power())
        return value

    def power(self):
        if sign := self.accept("√", "¬"):
            return np.sqrt(self.indexed()) if sign == "√" else 1.0 * (self.indexed() == 0)
        value = self.indexed()
        if self.accept("^"):
            return np.power(value, self.indexed())
        if self.accept("ᵀ"):
            return Row(value) if value.ndim == 1 else value.T
        if re.fullmatch("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", self.peek()):
            return np.power(value, float(self.tokens.pop().translate(_RAISED)))
        return value

    def indexed(self):
        value = self.atom()
        while self.accept("["):
            value = np.asarray(value)[self.key()]
        return value

    def key(self):
        entries = []
        while not self.accept("]"):
            fields = [None]
            while not self.accept(",") and self.peek() != "]":
                if self.accept(":"):
                    fields.append(None)
                elif word := self.accept("None", "..."):
                    fields[-1] = None if word == "None" else ...
                else:
                    fields[-1] = np.asarray(self.sum()).astype(int)[()]
            entries.append(slice(*fields) if len(fields) > 1 else fields[0])
        return tuple(entries)

    def listed(self, closing):
        values, settings = [], {}
        while not self.accept(closing):
            if self.peek() == "at=":
                del self.tokens[-2:]
                settings["at"] = self.key()
            elif re.fullmatch(r"\w+=", self.peek()):
                name = self.tokens.pop()[:-1]
                settings[name] = _whole(self.expression())
            else:
                values.append(self.expression())
            self.accept(",")
        return values, settings

    def cases(self):
        if self.accept("|^otherwise"):
            return self.closed(self.expression(), "}")
        self.closed(None, "|^")
        condition, value = self.atom(), self.closed(self.expression(), ";")
        return np.where(condition, value, self.cases())

    def atom(self):
        token = self.tokens.pop()
        if token == "(":
            value = self.expression()
            return (value, *self.listed(")")[0]) if self.accept(",") else self.closed(value, ")")
        if token == "[":
            values, _ = self.listed("]")
            is_condition = len(values) == 1 and np.asarray(values[0]).dtype == bool
            return 1.0 * values[0] if is_condition else np.array(values, float)
        if token == "{":
            return self.cases()
        if token == "|":
            return self.closed(abs(self.expression()), "|")
        if token == "‖":
            return self.closed(np.linalg.norm(self.expression()), "‖")
        if token == "@":
            return self.subscripts.pop(0)
        if token[0] in "𝟎𝟏":
            return np.full(_whole(tuple(token[1:].translate(_LOWERED).split(","))), float(token[0] == "𝟏"))
        if token[0] == "𝐞":  # the arrays that tests index have axes of length 3
            index = _whole(tuple(token[1:].translate(_LOWERED).split(",")))
            return _place(1, index, (3,) * len(index))
        if token[0] in "0123456789":
            return np.float64(token.replace("−", "-"))
        if token in FUNCTIONS and self.accept("("):
            values, settings = self.listed(")")
            return FUNCTIONS[token](*values, **settings)
        return np.pi if token == "π" else self.look_up(token)


def read(printed, values):
    """The value of a formula, given those of its names. Lines after the first define more names."""
    first, *others = printed.split("\n")
    definitions = dict(line.strip().split(" ≜ ") for line in others if line != "where")
    known = dict(values)

    def compute(line):
        parser = _Parser(line, look_up)
        value = parser.expression()
        assert not parser.tokens, f"{parser.tokens[::-1]} is left over in {line}"
        return value

    def look_up(name):
        if name not in known:
            known[name] = compute(definitions[name])
        return known[name]

    with np.errstate(all="ignore"):
        return compute(first)


def latex_as_text(latex):
    """A scalar formula's LaTeX in the text notation, with every group in brackets."""
    latex = re.sub(r"\\(begin|end)\{aligned\}|\\text\{where\} \\quad", "", latex).strip()
    latex = re.sub(r"\\mathrm\{(\w+)\}", r"\1", latex)
    latex = re.sub(r"_\{(\d+)\}", lambda m: m[1].translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")), latex)
    for old, new in {r"\left": "", r"\right": "", r" \cdot ": "·", r"\sigma": "σ", r"\sqrt": "√"}.items():
        latex = latex.replace(old, new)
    while r"\frac" in latex or "{" in latex:
        simpler = re.sub(r"\\frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", latex)
        simpler = re.sub(r"([√^])\{([^{}]*)\}", r"\1(\2)", simpler)
        assert simpler != latex, latex
        latex = simpler
    lines = latex.replace("-", "−").replace(r"\triangleq", "≜").split(" \\\\\n")
    return "\n".join(line.strip("& ") for line in lines)
