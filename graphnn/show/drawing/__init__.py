"""Diagrams of graphs.

A drawing is made in stages:

1. `subject` reads the arguments, and `parts` cuts the graph into neurons and boxes.
2. `views` chooses which to show; `builder` and `linking` make them a `scene` of symbols and links.
3. `readings` computes the scene's numbers, as one sheet for each row of data.
4. `glyphs` measures the symbols, `layout` places them, and `painting` turns them into plain `marks`.
5. `svg`, `rendering` and `page` write the marks out. `dot` writes the scene itself.
"""

from graphnn.show.drawing.drawing import Drawing, draw

__all__ = ["Drawing", "draw"]
