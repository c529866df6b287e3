"""Softmax, log-sum-exp and cross-entropy.

All are written relative to the leading logit, whose own term is then exactly 1. So nothing overflows, and
where one class has nearly all the probability, no derivative is formed as 1 − p.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from graphnn.graph import Constant, Node, Shape, as_node
from graphnn.graph.op import holds_nodes
from graphnn.ops.arithmetic import copysign
from graphnn.ops.arrange import broadcast_to, reshape
from graphnn.ops.exponential import exp, log1p
from graphnn.ops.indexing import position
from graphnn.ops.kinds import Composite, misfit
from graphnn.ops.logic import isfinite, where
from graphnn.ops.markers import stop_gradient
from graphnn.ops.public import PublicComposite
from graphnn.ops.reductions import axes_of, first_largest, places, summed, with_axes_kept


class AlongAxes(PublicComposite):
    """A composite that is called with NumPy's `axis`, and keeps it as the setting `axes`."""

    def link(self, *args: Any, **kwargs: Any) -> Node:
        x, axis, *keepdims = self._in_order(args, kwargs)
        if holds_nodes([axis, keepdims]):
            raise TypeError(f"{self.name} takes one array and one axis. Write several values as a list.")
        node = as_node(x)
        settings: dict[str, Any] = {"axes": axes_of(node, axis)}
        if any(keepdims):
            settings["keepdims"] = True
        return self.build([node], settings)


def _sum_kept(x: Node, axes: Shape) -> Node:
    return with_axes_kept(summed(x, axes=axes), x, axes)


def _lead(x: Node, axes: Shape) -> tuple[Node, Node]:
    """A condition that holds at one largest logit, and that logit with the axes kept."""
    leads = places(x, axes) == with_axes_kept(first_largest(x, axes), x, axes)
    return leads, _sum_kept(where(leads, x, 0), axes)


def _relative_to_lead(x: Node, axes: Shape) -> tuple[Node, Node, Node]:
    """Where the lead is, each logit's gap to it, and the sum of exp(gap) over all the others."""
    leads, lead = _lead(x, axes)
    gaps = x - lead
    return leads, gaps, _sum_kept(where(leads, 0, exp(gaps)), axes)


def _softmax(x: Node, axes: Shape) -> Node:
    """softmax(x, axis=-1): exp(x) / Σ exp(x), as one node.

    Examples
    --------
    >>> softmax([0, 0, -np.inf])
    array([0.5, 0.5, 0. ])
    """
    if not x.size:
        return x
    leads, gaps, others = _relative_to_lead(x, axes)
    return where(leads, 1, exp(gaps)) / (1 + others)


def _log_softmax(x: Node, axes: Shape) -> Node:
    """log_softmax(x, axis=-1): the logarithm of the softmax, as one node.

    Examples
    --------
    >>> log_softmax([1000, 0])
    array([    0., -1000.])
    """
    if not x.size:
        return x
    leads, gaps, others = _relative_to_lead(x, axes)
    return where(leads, 0, gaps) - log1p(others)


def _logsumexp(x: Node, axes: Shape, keepdims: bool = False) -> Node:
    """logsumexp(x, axis=None, keepdims=False): ln Σ exp(x), as one node.

    Examples
    --------
    >>> float(logsumexp([1000, -np.inf]))
    1000.0
    """
    reduced = summed(x, axes=axes)
    if not x.size:
        return (with_axes_kept(reduced, x, axes) if keepdims else reduced) - np.inf
    leads, lead = _lead(x, axes)
    shift = where(abs(lead) == np.inf, copysign(sys.float_info.max, lead), lead)  # never ∞ − ∞
    others = _sum_kept(where(leads, 0, exp(x - shift)), axes)
    if not keepdims:
        lead, others = reshape(lead, reduced.shape), reshape(others, reduced.shape)
    return lead + log1p(others)


softmax = AlongAxes("softmax", _softmax, usage=lambda x, axis=-1: None)
log_softmax = AlongAxes("log_softmax", _log_softmax, usage=lambda x, axis=-1: None)
logsumexp = AlongAxes("logsumexp", _logsumexp, usage=lambda x, axis=None, keepdims=False: None)

safe_shift = Composite("safe_shift", lambda x: stop_gradient(where((abs(x) > 30) & isfinite(x), x, 0)))
"""What to subtract from exponents whose largest is x: nothing, where they are harmless as they are."""


def _cross_entropy(logits: Node, target: Node) -> Node:
    """cross_entropy(logits, target): −Σ target · ln softmax(logits) over a row, as one node.

    The classes lie along the last axis. The target is a distribution, with the shape of the logits, or a
    label from 0, without that axis.

    Examples
    --------
    >>> float(cross_entropy([0, 1000], 0)), float(cross_entropy([0, 1000], [0.5, 0.5]))
    (1000.0, 500.0)
    """
    if not logits.shape or logits.shape[-1] < 2:
        advice = "It takes a logit for each of two or more classes, so write a single score s as [0, s]"
        raise misfit("cross_entropy", [logits, target], advice)
    logarithms = _log_softmax(logits, (-1,))
    if target.shape == logits.shape:
        terms = target * where((target == 0) & (logarithms == -np.inf), 0, logarithms)
    elif target.shape == logits.shape[:-1]:
        labels = reshape(_checked_labels(target, logits.shape[-1]), (*target.shape, 1))
        terms = where(broadcast_to(labels, logits.shape) == places(logits, (-1,)), logarithms, 0)
    else:
        advice = (
            f"The target is a distribution of shape {logits.shape}, or labels of shape {logits.shape[:-1]}"
        )
        raise misfit("cross_entropy", [logits, target], advice)
    return 0 - summed(terms, axes=axes_of(terms, None))


def _checked_labels(labels: Node, classes: int) -> Node:
    if isinstance(labels, Constant) and not np.isin(labels.value, range(classes)).all():
        raise IndexError(f"Labels are whole numbers from 0 to {classes - 1}, but got {labels!r}.")
    return position(where(labels < 0, np.nan, labels), classes)  # −1 is no name for the last class


cross_entropy = PublicComposite("cross_entropy", _cross_entropy)
