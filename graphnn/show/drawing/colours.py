"""The colours of a diagram."""

from functools import cache

from graphnn.show.drawing.marks import NONE

INK, SOFT_INK, PAPER = "#1c2530", "#5a6675", "#ffffff"
RULE = "#d9dde3"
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


@cache
def pale(colour: str) -> str:
    """Three quarters of the way to white."""
    if colour == NONE:
        return colour
    return "#" + bytes(round(255 - 0.25 * (255 - channel)) for channel in bytes.fromhex(colour[1:])).hex()
