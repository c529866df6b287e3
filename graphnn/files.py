"""Replacing a file in one step."""

from __future__ import annotations

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_OPEN_FILES = "/proc/self/fd"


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
        nameless = _nameless_file(target.parent)
        with nameless or open(draft, "x+b") as file:
            written = f"{_OPEN_FILES}/{file.fileno()}" if nameless else draft
            with suppress(OSError):  # there is no earlier file, or the file system has no modes
                shutil.copymode(target, written)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:
                # Python follows the link to the open file only if it is given a descriptor too.
                os.link(written, draft, src_dir_fd=file.fileno())
        os.replace(draft, target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _nameless_file(folder: Path) -> BinaryIO | None:
    """A file that vanishes if the process is killed before naming it, where the system has such files."""
    if sys.platform == "linux" and os.path.isdir(_OPEN_FILES):
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    return None
