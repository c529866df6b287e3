"""How reports write nodes, derivatives and points."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from graphnn.checking.kinks import Kink
from graphnn.graph import Array, Node
from graphnn.ops.indexing import index
from graphnn.show.formula import brief
from graphnn.show.text import name, number, numbers

CONVENTION = "What graphnn gives there is a convention."

_MOST_VALUES = 8


def called(node: Node) -> str:
    """A node's name, or failing that its formula."""
    return name(node.name) if node.name else brief(node, length=40)


def term(node: Node) -> str:
    """`called`, with the brackets that it needs after ∂."""
    return called(node) if node.name or node.op is index else f"({called(node)})"


def subject(y: Node) -> str:
    """What the node that is checked goes by."""
    return name(y.name) if y.name else "y"


def slope(y: Node, node: Node, order: int = 1) -> str:
    """∂y/∂node, for the node that is checked."""
    top = subject(y)
    return f"∂{top}/∂{term(node)}" if order == 1 else f"∂²{top}/∂{term(node)}²"


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def values(feed: Mapping[Node, Array]) -> str:
    shown = [f"{called(node)} = {numbers(value)}" for node, value in feed.items()]
    return ", ".join(shown[:_MOST_VALUES] + ["…"] * (len(shown) > _MOST_VALUES))


def point(feed: Mapping[Node, Array]) -> str:
    """A point that graphnn chose: its values, if they are few enough to redo by hand."""
    return values(feed) if sum(value.size for value in feed.values()) <= _MOST_VALUES else "a random point"


def element(node: Node, place: tuple[int, ...]) -> str:
    """W[0, 1] in row 3."""
    rows = len(place) - node.ndim
    within = f"[{', '.join(map(str, place[rows:]))}]" if node.ndim else ""
    return term(node) + within + (f" in row {place[0]}" if rows else "")


def kink(y: Node, node: Node, found: Kink) -> str:
    twice, what = ("", "slope") if found.order == 1 else ("twice ", "second derivative")
    return (
        f"{subject(y)} is not {twice}differentiable here: its {what} in {element(node, found.place)} is "
        f"{number(found.left, 6)} from the left and {number(found.right, 6)} from the right."
    )


def digits_to_tell_apart(a: float, b: float) -> int:
    return next((digits + 1 for digits in range(5, 16) if number(a, digits) != number(b, digits)), 17)
