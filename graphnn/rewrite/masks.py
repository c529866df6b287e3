"""Keeping what was not selected out of derivatives, even where it is NaN.

A zero that comes from a selection (`where`, an index, a basis vector) is zero all around the point, so it
wins against any factor in the chain rule. A zero that was merely computed does not: 0·∞ stays NaN. Masks
change only results that would be NaN, so the runtime asks for them only once it has met one.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from graphnn.graph import Constant, Node
from graphnn.graph.origin import FORWARD, engine_pass, working_for
from graphnn.graph.walk import relink
from graphnn.ops.arithmetic import add, chain, negative, positive, subtract
from graphnn.ops.arrange import broadcast_to
from graphnn.ops.kinds import Linear
from graphnn.ops.logic import isfinite, where
from graphnn.ops.markers import Marker, keeping, selected
from graphnn.ops.products import Contraction, chain_contract, contract
from graphnn.ops.rows import RowSum, row_sum
from graphnn.rewrite.unfold import Unfolded


@engine_pass
def with_masks(outputs: Sequence[Node]) -> list[Node]:
    """The outputs, with each product of the chain rule limited to its selected terms."""
    unfolded = Unfolded(outputs)
    image: dict[Node, Node] = {}
    masks: dict[Node, Node | None] = {}  # nonzero where a node is selected; None if it is everywhere
    for node in unfolded.order:
        if node in unfolded.stands_for:
            image[node], masks[node] = image[unfolded.stands_for[node]], masks[unfolded.stands_for[node]]
            continue
        working_for.set((node, FORWARD))
        operands = [image[operand] for operand in node.predecessors]
        operand_masks = [masks[operand] for operand in node.predecessors]
        image[node] = relink(node, operands)
        masks[node] = mask = _mask_of(image[node], operand_masks)
        if node.op is selected:
            image[node] = keeping(_full(operand_masks[0], node) != 0, *operands)
        elif node.op is chain and mask is not None:
            image[node] = where(mask, image[node], 0)
        elif node.op is chain_contract and mask is not None:
            image[node] = _masked_contraction(image[node], operand_masks)
    return [image[output] for output in outputs]


def _full(mask: Node | None, node: Node) -> Node:
    return broadcast_to(Constant(1) if mask is None else mask, node.shape)


def _mask_of(node: Node, masks: Sequence[Node | None]) -> Node | None:
    op, operands = node.op, node.predecessors
    if isinstance(node, Constant):
        return None if np.all(node.value) else Constant(node.value != 0)
    known = [mask for mask in masks if mask is not None]
    if not known and not (isinstance(op, Linear) and op.fills):
        return None
    if op is chain:
        return known[0] if len(known) == 1 else known[0] & known[1]
    if op is add or op is subtract:
        return known[0] | known[1] if len(known) == 2 else None
    if op is negative or op is positive or isinstance(op, Marker):
        return masks[0]
    if op is where:
        return where(operands[0], *[1 if mask is None else mask for mask in masks[1:]])
    if isinstance(op, RowSum):
        return None if masks[0] is None else row_sum(masks[0], RowSum.over(node), *operands[2:]) != 0
    if isinstance(op, Linear):
        count = len(op.varying(node))
        moved = [*map(_full, masks[:count], operands), *operands[count:]]
        return (contract if isinstance(op, Contraction) else op).build(moved, node.settings) != 0
    return None


def _masked_contraction(node: Node, masks: Sequence[Node | None]) -> Node:
    """Contract the finite elements alone, wherever no selected term has a factor that is not finite."""
    a, b = node.predecessors
    a_mask, b_mask = _full(masks[0], a), _full(masks[1], b)
    product = partial(contract, **node.settings)
    spoiled = product(~isfinite(a), b_mask) + product(a_mask, ~isfinite(b))
    clean = product(where(isfinite(a), a, 0), where(isfinite(b), b, 0))
    return where(spoiled, node, clean)
