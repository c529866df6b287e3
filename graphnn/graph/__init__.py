"""What a graph is: nodes, operations, walks and substitution."""

from graphnn.graph import pickling
from graphnn.graph.compose import Composition, compose
from graphnn.graph.graph import Graph, HasError, error_node
from graphnn.graph.leaves import Constant, Input, Parameter, Placeholder, as_node, constant, scalar_of
from graphnn.graph.node import Node, Shape
from graphnn.graph.numbers import Array, as_numbers
from graphnn.graph.op import Op
from graphnn.graph.sequences import Nodes
from graphnn.graph.walk import substitute, upstream

__all__ = [
    "Array",
    "Composition",
    "Constant",
    "Graph",
    "HasError",
    "Input",
    "Node",
    "Nodes",
    "Op",
    "Parameter",
    "Placeholder",
    "Shape",
    "as_node",
    "as_numbers",
    "compose",
    "constant",
    "error_node",
    "pickling",
    "scalar_of",
    "substitute",
    "upstream",
]
