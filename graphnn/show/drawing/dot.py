"""Writing a scene as a Graphviz graph, which any Graphviz lays out by itself. It has no dials."""

from __future__ import annotations

from typing import Any

from graphnn.show.drawing import canvas as colours
from graphnn.show.drawing.glyphs import box_caption, box_heading, caption, meter_heading, tag_heading
from graphnn.show.drawing.marks import FONT
from graphnn.show.drawing.readings import Sheet
from graphnn.show.drawing.scales import Scales
from graphnn.show.drawing.scene import Link, Scene, Symbol


def to_digraph(scene: Scene, sheet: Sheet, notes: list[str]) -> Any:
    from graphviz import Digraph

    font = {"fontname": FONT, "fontsize": "11"}
    graph = Digraph(
        graph_attr={"rankdir": "LR", "label": _label(*notes, *scene.notes), **font},
        node_attr={"shape": "box", "style": "rounded,filled", **font},
        edge_attr=font | {"fontsize": "10"},
    )
    scales = Scales(scene, [sheet])
    names = {symbol: f"n{number}" for number, symbol in enumerate(scene.symbols)}
    for symbol, name in names.items():
        graph.node(name, **_node(symbol, sheet))
        for link in symbol.arriving:
            if link.source:
                stroke = scales.stroke(sheet, link)
                colour = colours.pale(stroke.stroke) if link.faded else stroke.stroke
                look = {
                    "color": colour,
                    "penwidth": f"{stroke.width:g}",
                    "style": "dashed" if stroke.dashed else None,
                }
                graph.edge(names[link.source], name, _label(*_tag(link, sheet)) or None, **look)
    return graph


def _node(symbol: Symbol, sheet: Sheet) -> dict[str, str]:
    if symbol.is_meter:
        rows = [symbol.name, meter_heading(symbol)]
        rows += [caption(line, sheet.text(line.reading)) for line in symbol.lines]
        rows += [", ".join(_tag(link, sheet)) for link in symbol.arriving if not link.source]
        look = {"shape": "ellipse", "fillcolor": f"{colours.SUM_FILL};0.5:{colours.OUTPUT_FILL}"}
    else:
        rows = [box_heading(symbol), *(box_caption(symbol, k, sheet.text(k.reading)) for k in symbol.lines)]
        rows.append(symbol.detail)
        fill, edge, _ = colours.BOXES[symbol.kind]
        look = {"fillcolor": fill, "color": edge}
    if symbol.faded:
        look |= {
            "color": colours.pale(colours.INK),
            "fontcolor": colours.pale(colours.INK),
            "fillcolor": colours.PAPER,
        }
    if not sheet.is_sound(symbol.lines):
        look |= {"color": colours.ALARM, "penwidth": "3"}
    return {"label": _label(*rows), "tooltip": _label(symbol.title), **look}


def _tag(link: Link, sheet: Sheet) -> list[str]:
    rows = [tag_heading(link), *(caption(line, sheet.text(line.reading)) for line in link.lines)]
    return list(filter(None, rows))


def _label(*rows: str) -> Any:
    """Graphviz reads backslashes and entities in a label, and <…> as HTML."""
    from graphviz import nohtml

    return nohtml("\\n".join(row.replace("\\", "\\\\").replace("&", "&amp;") for row in rows if row))
