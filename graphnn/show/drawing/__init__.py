"""Diagrams of graphs.

A drawing is made in stages: the graph is cut into `parts`; a `view` turns those into a `scene` of symbols and
links; `layout` places them; `painting` gives plain `marks`; and one writer for each format sets those down.
"""

from graphnn.show.drawing.drawing import Drawing, draw

__all__ = ["Drawing", "draw"]
