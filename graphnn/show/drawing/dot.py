"""Writing a scene as a Graphviz graph, which any Graphviz lays out by itself. It has no dials."""

from __future__ import annotations

from typing import Any

from graphnn.show.drawing import colours
from graphnn.show.drawing.marks import FONT
from graphnn.show.drawing.readings import Line, Sheet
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
                graph.edge(names[link.source], name, **_edge(link, sheet, scales))
    return graph


def _node(symbol: Symbol, sheet: Sheet) -> dict[str, str]:
    rows: list[Line | str]
    if symbol.is_meter:
        biases = [", ".join(map(sheet.caption, link.rows)) for link in symbol.arriving if not link.source]
        rows = [symbol.name, symbol.small_print, *symbol.lines, *biases]
        look = {"shape": "ellipse", "fillcolor": f"{colours.SUM_FILL};0.5:{colours.OUTPUT_FILL}"}
    else:
        rows = symbol.rows
        fill, edge, _ = colours.BOXES[symbol.kind]
        look = {"fillcolor": fill, "color": edge}
    if symbol.faded:
        ink = colours.pale(colours.INK)
        look |= {"color": ink, "fontcolor": ink, "fillcolor": colours.PAPER}
    if not sheet.is_sound(symbol.lines):
        look |= {"color": colours.ALARM, "penwidth": "3"}
    return {"label": _label(*map(sheet.caption, rows)), "tooltip": _label(symbol.title), **look}


def _edge(link: Link, sheet: Sheet, scales: Scales) -> dict[str, str | None]:
    stroke = scales.stroke(sheet, link)
    return {
        "label": _label(*map(sheet.caption, link.rows)) or None,
        "color": colours.pale(stroke.stroke) if link.faded else stroke.stroke,
        "penwidth": f"{stroke.width:g}",
        "style": "dashed" if stroke.dashed else None,
    }


def _label(*rows: str) -> Any:
    """Graphviz reads backslashes and entities in a label, and <…> as HTML."""
    from graphviz import nohtml

    return nohtml("\\n".join(row.replace("\\", "\\\\").replace("&", "&amp;") for row in rows if row))
