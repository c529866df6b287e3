"""What is typed on the command line: definitions, values and claims, all of the form name = formula."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from itertools import chain, count

import numpy as np

from graphnn.checking.claims import require_output
from graphnn.checking.parser import names_of, parse
from graphnn.checking.tokens import NAME, FormulaError, canonical, normalised
from graphnn.graph import Constant, Graph, Input, Node
from graphnn.graph.graph import suggest
from graphnn.runtime import Function

_EQUALS = r"\s*(?::?=|≜)"
_DEFINED = rf"({NAME})\s*(?:\([^()=]*\))?{_EQUALS}"  # y = …, or f(x, y) = …
_DERIVATIVE = rf"[d∂](²|\^?2)?\s*({NAME})?\s*/\s*[d∂]\s*({NAME})(?:²|\^2)?"
# A line goes on if it ends in an operator, or if the next one starts with one.
_END_OF_LINE = r"[-+*/^=,(\[{]\s+|\s+(?=[-+*/^=,)\]}])|(?P<cut>[\r\n])"


def _split(text: str, boundary: str) -> list[str]:
    """Cut at each semicolon, and wherever the pattern's group named `cut` matches."""
    marked = re.sub(boundary, lambda match: ";" if match["cut"] else match[0], normalised(text))
    return [part.strip().rstrip(",") for part in marked.split(";") if part.strip()]


def read_formula(text: str, fed: Sequence[str]) -> Node:
    """The last of some definitions, each of which may use those before it. `fed` names are always inputs."""
    names: dict[str, Node] = {name: Input(name) for name in fed}
    definitions = _split(text, _END_OF_LINE) or [""]
    for number, definition in enumerate(definitions, 1):
        left = re.match(_DEFINED, definition)
        node = parse(definition[left.end() if left else 0 :].strip(), names, new_inputs=True)
        names |= {str(leaf.name): leaf for leaf in Graph(node).inputs}
        if left:
            name = canonical(left[1])
            if name in names:
                raise FormulaError(
                    f"{name} is already a variable or a definition. Use a new name.", definition
                )
        elif number < len(definitions):
            raise FormulaError("Each formula but the last needs a name, as in s = w*x + b.", definition)
        else:
            name = _unused_name(["y", "f", "result"], names)
        if node.name or isinstance(node, Constant):
            node = +node  # a node of its own, to take the name
        names[name] = node.named(name)
    return node


def _unused_name(wishes: Sequence[str], taken: Container[str]) -> str:
    longer = (wishes[-1] + "′" * primes for primes in count(1))
    return next(name for name in chain(wishes, longer) if name not in taken)


def _pairs(
    option: str, texts: Sequence[str], left_side: str, example: str
) -> Iterator[tuple[re.Match[str], str]]:
    """A shell splits x = 2 into three arguments, so they are joined before they are read."""
    for pair in _split(" ".join(texts), rf"/\s+|(?P<cut>[,\s])(?=\s*(?:{left_side}){_EQUALS})"):
        left = re.match(rf"(?:{left_side}){_EQUALS}", pair)
        if left is None or not pair[left.end() :].strip():
            raise FormulaError(f"{option} takes name=value, as in {example}.", pair, len(pair) if left else 0)
        yield left, pair[left.end() :].strip()


def read_values(texts: Sequence[str]) -> dict[str, float]:
    """A value may be any formula without variables, such as pi/2."""
    values: dict[str, float] = {}
    for left, text in _pairs("--at", texts, f"({NAME})", "x=2"):
        name = canonical(left[1])
        if name in values:
            raise FormulaError(f"--at gives {name} twice. Give it once.")
        [value] = Function(parse(text, {}), "numpy").evaluate({}, warn=False)
        if not np.isfinite(value):
            raise FormulaError(f"The value of {name} is not a finite number.", text)
        values[name] = float(value)
    return values


def read_claims(texts: Sequence[str], graph: Graph, order: int) -> dict[int, dict[Node, str]]:
    """The claims of each order. dy/dx and d²y/dx² state theirs; a bare x has `order`."""
    claims: dict[int, dict[Node, str]] = {}
    for left, text in _pairs("--check", texts, f"{_DERIVATIVE}|({NAME})", '"x = 2*x"'):
        twice, above, below, bare = left.groups()
        require_output(above or "", graph)
        name = bare or (below.removesuffix("2") if twice and below not in graph else below)
        stated_order = 2 if twice else 1
        of_this_order = claims.setdefault(order if bare else stated_order, {})
        if (node := find(name, graph)) in of_this_order:
            raise FormulaError(f"--check has two claims for {name}. Give one.")
        of_this_order[node] = text
    return claims


def find(typed: str, graph: Graph) -> Node:
    """The node that a typed name stands for."""
    names, name = names_of(graph), canonical(normalised(typed).strip())
    if name not in names and name.removeprefix("d") in names:  # dx is the derivative at x
        name = name[1:]
    if name not in names:
        raise FormulaError(f"The formula has no {name!r}. {suggest(name, names)}")
    return names[name]
