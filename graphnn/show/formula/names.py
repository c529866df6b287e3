"""The names by which nodes and definitions are written."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from graphnn.graph import Node
from graphnn.show import text
from graphnn.show.formula.spelling import Math

_READS_AS_ARITHMETIC = re.compile(r"^[\d.]|[-−+*/^·⊙=<>|, ](?![^\[({]*[\])}])")
"""A name that starts with a digit, or has a sign or a space outside brackets, is put in quotes."""


class Names:
    """Gives each node its written name. Two nodes never get the same one."""

    def __init__(self, graph: Iterable[Node] = ()) -> None:
        self._reserved = {text.name(node.name) for node in graph if node.name}
        self.of: dict[Node, Math] = {}
        self.in_order: list[Node] = []
        self._holders: Counter[str] = Counter()
        self._last_subscript: Counter[str] = Counter()

    def __call__(self, node: Node) -> Math | None:
        """The node's written name; None if it has none."""
        if node not in self.of and node.name:
            plain = not _READS_AS_ARITHMETIC.search(node.name[:200])
            self.give(node, Math.name(node.name) if plain else Math.words(f'"{node.name}"'))
        return self.of.get(node)

    def give(self, node: Node, name: Math) -> None:
        """A name that another node has already gets a mark, as in w⟨2⟩."""
        self.in_order.append(node)
        self._holders[name.text] += 1
        count = self._holders[name.text]
        self.of[node] = name if count == 1 else name.then(Math.words(f"⟨{count}⟩"))

    def is_taken(self, name: Math) -> bool:
        return name.text in self._holders or name.text in self._reserved

    def unused(self, letter: str) -> Math:
        """The letter with the next subscript that no node has."""
        while True:
            self._last_subscript[letter] += 1
            name = Math.name(f"{letter}{self._last_subscript[letter]}")
            if not self.is_taken(name):
                return name
