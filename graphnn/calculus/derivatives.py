"""The derivatives that users ask for. Each is a node like any other, which `methods` builds."""

from __future__ import annotations

from collections.abc import Iterable, KeysView, Mapping, Sequence, ValuesView
from typing import Any, TypeAlias, overload

import numpy as np

from graphnn.calculus.methods import derive, derive_along
from graphnn.calculus.targets import Unused, find_targets
from graphnn.graph import Constant, HasError, Node, Placeholder, as_node, error_node, substitute
from graphnn.graph.sequences import NodeList
from graphnn.ops.arrange import concatenate, ravel, reshape, zeros
from graphnn.ops.markers import derivative

Many: TypeAlias = Sequence[Node] | ValuesView[Node] | KeysView[Node]

LARGEST_MATRIX = 1 << 28
"""The most elements of a Jacobian or Hessian: 2 GiB."""


@overload
def grad(y: Node | HasError, wrt: Node, *, unused: Unused = ...) -> Node: ...
@overload
def grad(y: Node | HasError, wrt: Many, *, unused: Unused = ...) -> list[Node]: ...
def grad(y: Node | HasError, wrt: Node | Many, *, unused: Unused = "refuse") -> Node | list[Node]:
    """∂y/∂wrt by reverse mode. It is per row if y or `wrt` is.

    Parameters
    ----------
    y
        A node with one element, or a network.
    wrt
        Any upstream node, interior ones too, or an index of one; or a list of them, which gives a list.
    unused
        "zero" gives zeros for a node that y does not depend on, in place of an error.

    Examples
    --------
    >>> import graphnn as gn
    >>> x = gn.Input("x")
    >>> u = x * x
    >>> [float(g(x=3)) for g in gn.grad(u + u * u, [x, u])]
    [114.0, 19.0]
    """
    return _like_wrt(error_node(y), wrt, unused, method="grad")


@overload
def second(y: Node | HasError, wrt: Node, cross_terms: bool = ..., *, unused: Unused = ...) -> Node: ...
@overload
def second(y: Node | HasError, wrt: Many, cross_terms: bool = ..., *, unused: Unused = ...) -> list[Node]: ...
def second(
    y: Node | HasError, wrt: Node | Many, cross_terms: bool = True, *, unused: Unused = "refuse"
) -> Node | list[Node]:
    """∂²y/∂w² for each element w of `wrt`: the exact diagonal of the Hessian. Arguments are as for `grad`.

    `cross_terms=False` gives the one-pass approximation, which adds over successors as a gradient does.

    Examples
    --------
    >>> import graphnn as gn, numpy as np
    >>> w = gn.Parameter("w", 0.0)
    >>> e = (w + np.tanh(w)) ** 2 / 2
    >>> float(gn.second(e, w)()), float(gn.second(e, w, cross_terms=False)())
    (4.0, 2.0)
    """
    return _like_wrt(error_node(y), wrt, unused, method="second", cross_terms=bool(cross_terms))


def jvp(y: Node, tangents: Mapping[Any, Any], *, unused: Unused = "refuse") -> Node:
    """How y moves when each node moves along its tangent, by forward mode.

    Examples
    --------
    >>> import graphnn as gn
    >>> a, b = gn.Input("a"), gn.Input("b")
    >>> float(gn.jvp(a * b, {a: 1, b: 10})(a=2, b=3))
    23.0
    """
    given = _tangents(tangents)
    return derive_along(y, zip(find_targets(_node(y), tangents, unused), given, strict=True))


def hvp(y: Node, vectors: Mapping[Any, Any], *, unused: Unused = "refuse") -> dict[Node, Node]:
    """The Hessian of y times a vector, which is given and returned in parts, by node.

    Examples
    --------
    >>> import graphnn as gn
    >>> a, b = gn.Input("a"), gn.Input("b")
    >>> product = gn.hvp(a * a * b, {a: 1, b: 0})
    >>> float(product[a](a=2, b=3)), float(product[b](a=2, b=3))
    (6.0, 4.0)
    """
    _require_one_element(_node(y), "hvp")
    given = _tangents(vectors)
    # A vector may depend on the nodes, but is held still while they move.
    held = [Placeholder(v.shape, v.per_row) if v.predecessors or v in vectors else v for v in given]
    slope = jvp(y, dict(zip(vectors, held, strict=True)), unused=unused)
    products = grad(slope, list(vectors), unused=unused)
    actual = {stand_in: v for stand_in, v in zip(held, given, strict=True) if stand_in is not v}
    return dict(zip(vectors, substitute(products, actual) if actual else products, strict=True))


def jacobian(y: Node, wrt: Node | Many, *, unused: Unused = "refuse") -> Node:
    """All first derivatives, of shape `y.shape + wrt.shape`; for a list, one matrix over flattened elements.

    Examples
    --------
    >>> import graphnn as gn
    >>> x = gn.Input("x", 2)
    >>> gn.jacobian(x * x[0], x)(x=[2, 3])
    array([[4., 0.],
           [3., 2.]])
    """
    targets = find_targets(_node(y), _listed(wrt), unused)
    if not targets:
        return _zeros(y, (y.size, 0))
    _require_room(y.size, sum(target.node.size for target in targets))
    found = derive(y, [target.base for target in targets], {"method": "jacobian"})
    blocks = []
    for target in targets:
        if target.base is None:
            blocks.append(_zeros(y, y.shape + target.node.shape))
        elif target.subscripts:
            elements = target.pick(Constant(np.arange(target.base.size).reshape(target.base.shape)))
            blocks.append(reshape(found[target.base], (*y.shape, target.base.size))[..., elements])
        else:
            blocks.append(found[target.base])
    if isinstance(wrt, Node):
        return blocks[0]
    flat = [reshape(block, (y.size, target.node.size)) for block, target in zip(blocks, targets, strict=True)]
    return concatenate(flat, axis=1)


def hessian(y: Node, wrt: Node | Many, *, unused: Unused = "refuse") -> Node:
    """All second derivatives, of shape `wrt.shape + wrt.shape`; for a list, one matrix.

    Examples
    --------
    >>> import graphnn as gn
    >>> x, y = gn.Input("x"), gn.Input("y")
    >>> gn.hessian((x + 2 * y) ** 2, [x, y])(x=0, y=0)
    array([[2., 4.],
           [4., 8.]])
    """
    _require_one_element(_node(y), "hessian")
    nodes = _listed(wrt)
    gradients = grad(y, nodes, unused=unused)
    if not nodes:
        return _zeros(y, (0, 0))
    if isinstance(wrt, Node):
        return jacobian(gradients[0], wrt, unused=unused)
    return jacobian(concatenate([ravel(gradient) for gradient in gradients]), nodes, unused=unused)


def _like_wrt(y: Node, wrt: Node | Many, unused: Unused, **settings: Any) -> Node | list[Node]:
    """A derivative with an element for each element of `wrt`."""
    _require_one_element(y, settings["method"])
    targets = find_targets(y, _listed(wrt), unused)
    found = derive(y, [target.base for target in targets], settings)
    results = [_zeros(y, t.node.shape) if t.base is None else t.pick(found[t.base]) for t in targets]
    return results[0] if isinstance(wrt, Node) else NodeList(results)


def _listed(wrt: Any) -> list[Node]:
    if isinstance(wrt, Mapping):
        raise TypeError(
            "A derivative is taken with respect to a node or a list of nodes. Pass list(….values())."
        )
    return list(wrt) if isinstance(wrt, Iterable) and not isinstance(wrt, Node | str) else [wrt]


def _tangents(given: Mapping[Any, Any]) -> list[Node]:
    if not isinstance(given, Mapping):
        raise TypeError(f"Give each node with its tangent, as {{node: tangent}}, not {given!r:.60}.")
    tangents = [as_node(tangent) for tangent in given.values()]
    for node, tangent in zip(given, tangents, strict=True):
        if isinstance(node, Node) and tangent.shape not in ((), node.shape):
            raise ValueError(
                f"{node.label} has shape {node.shape}, but its tangent has shape {tangent.shape}. "
                "Give one number for each element; for a tangent that differs by row, give an Input."
            )
    return tangents


def _zeros(y: Node, shape: tuple[int, ...]) -> Node:
    return derivative(zeros(shape), y, method="unused")


def _node(y: object) -> Node:
    if not isinstance(y, Node):
        raise TypeError(f"Expected a node, but got {y!r:.60}. For a network, say .output or .error.")
    return y


def _require_one_element(y: Node, method: str) -> None:
    if y.size != 1:
        raise ValueError(
            f"{method} needs a node with one element, but {y.label} has shape {y.shape}. "
            "Reduce it with np.sum, pick an element, or use jacobian."
        )


def _require_room(rows: int, columns: int) -> None:
    if rows * columns > LARGEST_MATRIX:
        raise ValueError(
            f"A dense {rows:,} × {columns:,} matrix of derivatives takes {rows * columns * 8 / 2**30:,.1f} GiB, "
            "and the limit is 2 GiB. Use second for the diagonal, or jvp and hvp for products with a vector."
        )
