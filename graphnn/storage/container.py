"""The file itself: an uncompressed ZIP of one JSON document and one array, sealed by a checksum."""

from __future__ import annotations

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import numpy as np
from numpy.lib import format as npy

from graphnn.files import replacing
from graphnn.graph import Array

FORMAT, VERSION = "graphnn", 1

_DOCUMENT, _VALUES = "graph.json", "values.npy"
_FLOAT = np.dtype("<f8")
_SEAL_LENGTH = 64
_CHUNK = 1 << 20


class Refused(Exception):
    """Why a file cannot be loaded."""


def write_container(path: str | os.PathLike[str], document: dict[str, Any], arrays: Sequence[Array]) -> None:
    stamped = {"format": FORMAT, "version": VERSION} | document
    text = json.dumps(stamped, allow_nan=False, separators=(",", ":"))
    header = {"descr": _FLOAT.str, "fortran_order": False, "shape": (sum(array.size for array in arrays),)}
    with replacing(path) as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = b"0" * _SEAL_LENGTH
            # A bare ZipInfo has a fixed date, so equal graphs give equal files.
            archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
            with archive.open(zipfile.ZipInfo(_VALUES), "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, header)
                for array in arrays:
                    member.write(np.ascontiguousarray(array, _FLOAT).reshape(-1).view(np.uint8).data)
        file.write(_checksum(file))


def _checksum(file: BinaryIO) -> bytes:
    """The SHA-256 of all but the seal, in hexadecimal. It leaves the file at the seal."""
    length = file.seek(0, os.SEEK_END) - _SEAL_LENGTH
    file.seek(0)
    digest = hashlib.sha256()
    for start in range(0, length, _CHUNK):
        digest.update(file.read(min(_CHUNK, length - start)))
    file.seek(max(length, 0))
    return digest.hexdigest().encode()


def read_container(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Array, int]:
    """The document, the values, and the size of the file in bytes."""
    if Path(path).exists() and not Path(path).is_file():
        raise Refused("it is not an ordinary file.")
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if file.read(2) != b"PK":
            raise Refused("it is not a graphnn file." if size >= 2 else "it is empty or truncated.")
        # A hostile archive can make zipfile, json and NumPy raise nearly anything.
        try:
            with zipfile.ZipFile(file) as archive:
                document = _document(archive, size)
                if _checksum(file) != file.read():
                    raise Refused("its checksum does not match, so it was altered or truncated after saving.")
                return document, _values(_member(archive, _VALUES, size)), size
        except (Refused, MemoryError):
            raise
        except Exception as cause:
            raise Refused(f"it is truncated or damaged ({cause!s:.200}).") from cause


def _member(archive: zipfile.ZipFile, name: str, file_size: int) -> bytes:
    if name not in archive.namelist():
        raise Refused(f"it has no {name}, so it is damaged or not a graphnn file.")
    entry = archive.getinfo(name)
    if entry.compress_type != zipfile.ZIP_STORED:
        raise Refused(f"its {name} is compressed, so it was altered after saving.")
    if max(entry.file_size, entry.compress_size) > file_size:
        raise Refused(f"it is damaged: {name} claims to be larger than the whole file.")
    return archive.read(entry)


def _document(archive: zipfile.ZipFile, file_size: int) -> dict[str, Any]:
    document = json.loads(_member(archive, _DOCUMENT, file_size), parse_constant=_refuse_constant)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise Refused("it is not a graphnn file.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise Refused(f"it is damaged: its format version is {version!r:.40}.")
    if version > VERSION:
        raise Refused(
            f"it has the newer format version {version!r:.40}, and this graphnn reads up to version "
            f"{VERSION}. Upgrade graphnn."
        )
    return document


def _refuse_constant(text: str) -> NoReturn:
    raise ValueError(f"{text} is not JSON")


def _values(member: bytes) -> Array:
    stream = io.BytesIO(member)
    if npy.read_magic(stream) != (1, 0):
        raise Refused(f"it is damaged: {_VALUES} is not in version 1.0 of NumPy's format.")
    shape, _, dtype = npy.read_array_header_1_0(stream)
    held = (len(member) - stream.tell()) / _FLOAT.itemsize
    if dtype != _FLOAT or shape != (held,):
        raise Refused(
            f"it is damaged: {_VALUES} must be a float64 vector of the {held:g} numbers that it has room "
            f"for, but claims {dtype!s:.40} and shape {shape!s:.60}."
        )
    return np.frombuffer(member, _FLOAT, offset=stream.tell())
