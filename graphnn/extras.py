"""Loading the optional dependencies."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import a module that comes with one of graphnn's extras, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as cause:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with graphnn's {extra!r} extra. "
            f'In a clone of graphnn, run: pip install ".[{extra}]"'
        ) from cause
