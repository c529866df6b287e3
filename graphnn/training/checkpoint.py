"""Checkpoints: all that a fit needs to go on from where it was, in one NumPy archive."""

from __future__ import annotations

import io
import json
import math
import os
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from graphnn.files import replacing
from graphnn.training.method import Method, Point, require_number
from graphnn.training.result import History

_FORMAT = "graphnn checkpoint 1"


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], every: float, settings: Mapping[str, Any]) -> None:
        """A file is resumed only by a fit with the same `settings`."""
        self._path = Path(path).expanduser().resolve()
        self._every = require_number("checkpoint_every", every, 0)
        self._settings = json.loads(json.dumps({"format": _FORMAT, **settings}, default=float))
        self._due = -math.inf
        if not self._path.parent.is_dir():
            raise FileNotFoundError(f"The checkpoint's folder {self._path.parent} does not exist. Create it.")

    def write_if_due(self, point: Point, history: History) -> None:
        if time.monotonic() >= self._due:
            self.write(point, history)

    def write(self, point: Point, history: History) -> None:
        arrays = {f"memory.{name}": value for name, value in point.memory.items()}
        arrays.update(settings=json.dumps(self._settings), x=point.x, errors=history.errors)
        if history.vectors is not None:
            arrays["vectors"] = history.vectors
        with replacing(self._path) as file:
            np.savez(file, **arrays)
        self._due = time.monotonic() + self._every

    def resume(self, method: Method, history: History) -> Point | None:
        """The saved point, with the way there added to the history; None if there is no file yet."""
        if not self._path.exists():
            return None
        try:
            saved = self._read()
            settings = dict(json.loads(str(saved["settings"])))
            x, errors = saved["x"], saved["errors"].tolist()
            error, vectors = errors[-1], saved.get("vectors", [x] * len(errors))
        except (zipfile.BadZipFile, LookupError, TypeError, ValueError, EOFError, RuntimeError) as cause:
            raise self._refusal(f"is damaged, or is not a checkpoint ({cause})") from cause
        for name in (*self._settings, *settings):
            if settings.get(name) != self._settings.get(name):
                raise self._refusal(
                    f"is from a fit with {name} {settings.get(name)!r:.80}, not {self._settings.get(name)!r:.80}"
                )
        point = method.at(x)
        if not abs(point.error - error) <= 1e-6 * abs(error) + 1e-24 * abs(errors[0]):
            raise self._refusal(
                f"is from other data or another error: it records {error:.9g} where this gives {point.error:.9g}"
            )
        for past_error, vector in zip(errors, vectors, strict=True):
            history.add(past_error, vector)
        memory = {name[7:]: value for name, value in saved.items() if name.startswith("memory.")}
        return point._replace(error=error, memory=memory)

    def _read(self) -> dict[str, Any]:
        """Checksums come first, and nothing is allocated for a size that the file only declares."""
        arrays = {}
        with zipfile.ZipFile(io.BytesIO(self._path.read_bytes())) as archive:
            for member in archive.infolist():
                if member.compress_type != zipfile.ZIP_STORED:
                    raise ValueError("it is compressed")
                file = io.BytesIO(archive.read(member))
                np.lib.format.read_magic(file)
                shape, by_columns, dtype = np.lib.format.read_array_header_1_0(file)
                array = np.frombuffer(file.read(), dtype).reshape(shape, order="F" if by_columns else "C")
                arrays[member.filename.removesuffix(".npy")] = array.copy() if shape else array.item()
        return arrays

    def _refusal(self, problem: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self._path} {problem}. Delete it to start afresh, or name another file."
        )
