"""A picture as it is painted: marks in groups, each with the steps of backpropagation in which it shows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from graphnn.show.drawing.marks import NONE, Mark, Shape

INK, SOFT_INK, PAPER = "#1c2530", "#5a6675", "#ffffff"
BACKWARD = "#b3202c"
ALARM, ALARM_FILL = "#ee0a3c", "#ffdde4"
SUM_FILL, OUTPUT_FILL = "#d3f2dc", "#fff5c0"
DIAL, DIAL_TRACK, NEEDLE = "#f0a010", "#f3e3a2", "#8f4308"
WEIGHT_FILL, WEIGHT_EDGE = "#e2edfd", "#5b8fd9"
INPUT_FILL, INPUT_EDGE = "#e7e9ec", "#949ca8"
LINK, POSITIVE, NEGATIVE = "#6b7684", "#3d6bb0", "#8d58b5"

BOXES = {
    "input": (INPUT_FILL, INPUT_EDGE, 11.0),
    "parameter": (WEIGHT_FILL, WEIGHT_EDGE, 2.5),
    "constant": (PAPER, INPUT_EDGE, 2.5),
    "operation": (PAPER, INK, 7.0),
    "fold": ("#f6f7f9", SOFT_INK, 7.0),
}
"""The fill, edge and rounding of each kind of box."""


class When(NamedTuple):
    """A mark shows from step `since`. One with an `until` is gone by then, so no still picture has it."""

    since: int = 0
    until: int | None = None


ALWAYS = When()


@dataclass
class Group:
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
        if self._faded and isinstance(mark, Shape):
            mark = mark._replace(stroke=pale(mark.stroke), fill=pale(mark.fill))
        elif self._faded and not isinstance(mark, Shape):
            mark = mark._replace(colour=pale(mark.colour))
        self.groups[-1].marks.append((mark, when))

    def all_marks(self) -> list[Mark]:
        return [mark for group in self.groups for mark, _ in group.marks]

    def still_marks(self) -> list[Mark]:
        return [mark for group in self.groups for mark, when in group.marks if shows_still(mark, when)]


def shows_still(mark: Mark, when: When) -> bool:
    is_blank = mark.stroke == mark.fill == NONE if isinstance(mark, Shape) else mark.colour == NONE
    return when.until is None and not is_blank


@cache
def pale(colour: str) -> str:
    if colour == NONE:
        return colour
    return "#" + bytes(round(255 - 0.25 * (255 - channel)) for channel in bytes.fromhex(colour[1:])).hex()
