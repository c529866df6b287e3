"""Replacing a file in one step."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole and on the disk.

    So a kill or a full disk leaves an earlier file as it was. A link is followed, and the mode is kept.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        kind = IsADirectoryError if target.is_dir() else OSError
        raise kind(f"Cannot save to {os.fspath(path)!r}, which is not an ordinary file. Name a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {os.fspath(path)!r}: its folder does not exist.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"Cannot save to {os.fspath(path)!r}, which is read-only.")
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "x+b") as file:
            with suppress(OSError):  # there is no earlier file, or the file system has no modes
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
