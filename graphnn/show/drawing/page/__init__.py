"""The self-contained page that plays backpropagation. Python computes every number; its script shows them."""

from graphnn.show.drawing.page.assembly import Page, to_page

__all__ = ["Page", "to_page"]
