"""From a graph to an equal graph: unfolded, stabilised, simplified, lowered."""

from graphnn.rewrite.lower import Lowered, lower
from graphnn.rewrite.masks import with_masks
from graphnn.rewrite.rows import RowGroups
from graphnn.rewrite.unfold import Unfolded

__all__ = ["Lowered", "RowGroups", "Unfolded", "lower", "with_masks"]
