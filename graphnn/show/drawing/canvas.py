"""A picture as it is painted: marks in groups, each with the steps of backpropagation in which it shows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from graphnn.show.drawing.colours import pale
from graphnn.show.drawing.marks import NONE, Mark, Shape


class When(NamedTuple):
    """A mark shows from step `since`. One with an `until` is gone by then, so no still picture has it."""

    since: int = 0
    until: int | None = None


ALWAYS = When()


@dataclass
class Group:
    """The marks of one symbol, link or legend. A page finds it by its `role` and `data`."""

    role: str
    data: dict[str, int] = field(default_factory=dict)
    title: str = ""
    marks: list[tuple[Mark, When]] = field(default_factory=list)


@dataclass
class Canvas:
    width: float = 0
    height: float = 0
    groups: list[Group] = field(default_factory=list)
    _faded: bool = False

    @contextmanager
    def group(self, role: str, title: str = "", faded: bool = False, **data: int) -> Iterator[None]:
        self.groups.append(Group(role, data, title))
        self._faded = faded
        yield
        self._faded = False

    def add(self, mark: Mark, when: When = ALWAYS) -> None:
        mark = _paled(mark) if self._faded else mark
        self.groups[-1].marks.append((mark, when))

    def all_marks(self) -> list[Mark]:
        return [mark for group in self.groups for mark, _ in group.marks]

    def still_marks(self) -> list[Mark]:
        return [mark for group in self.groups for mark, when in group.marks if shows_still(mark, when)]


def shows_still(mark: Mark, when: When) -> bool:
    is_blank = mark.stroke == mark.fill == NONE if isinstance(mark, Shape) else mark.colour == NONE
    return when.until is None and not is_blank


def _paled(mark: Mark) -> Mark:
    if isinstance(mark, Shape):
        return mark._replace(stroke=pale(mark.stroke), fill=pale(mark.fill))
    return mark._replace(colour=pale(mark.colour))
