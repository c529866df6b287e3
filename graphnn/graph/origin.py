"""Where a node came from: the user's line that built it, or the node that it works for."""

from __future__ import annotations

import gc
import os
import sys
import warnings
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec, TypeAlias, TypeVar

if TYPE_CHECKING:
    from graphnn.graph.node import Node

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep

Origin: TypeAlias = "tuple[str, int] | tuple[Node, str]"
"""A file and line; or, if the engine built the node, the node that it works for and the pass."""

FORWARD, BACKWARD, TANGENT, SECOND = "forward pass", "backward pass", "tangent pass", "second-derivative pass"

working_for: ContextVar[Origin | None] = ContextVar("working_for", default=None)
"""The origin that new nodes take while the engine rewrites, differentiates or defines a composite."""


def in_a_pass() -> bool:
    """Whether new nodes work for another node, and so are not the user's."""
    origin = working_for.get()
    return origin is not None and not isinstance(origin[0], str)


_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def engine_pass(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Let `function` set `working_for` freely: the setting ends with the call.

    The cycle collector is paused meanwhile. A pass makes many objects that all live on, and searching them
    again and again for garbage would take a third of its time.
    """

    @wraps(function)
    def isolated(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        collecting = gc.isenabled()
        try:
            if collecting:
                gc.disable()
            return copy_context().run(function, *args, **kwargs)
        finally:
            if collecting:
                gc.enable()

    return isolated


def user_line() -> tuple[str, int]:
    """The file and line of the innermost caller outside graphnn."""
    frame = sys._getframe(2)
    while frame.f_code.co_filename.startswith(PACKAGE_FOLDER) and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def warn_user(warning: Warning) -> None:
    """Issue a warning at the innermost caller outside graphnn."""
    frame, level = sys._getframe(), 1
    while frame.f_code.co_filename.startswith(PACKAGE_FOLDER) and frame.f_back:
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
