"""Files taken apart and put together as docs/format.md says, without graphnn's own code."""

import hashlib
import io
import json
import zipfile

import numpy as np


def opened(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("graph.json")), np.load(io.BytesIO(archive.read("values.npy")))


def forge(path, document, values=(), compression=zipfile.ZIP_STORED):
    """Write a file with a right checksum. Either member may be given as bytes."""
    if not isinstance(values, bytes):
        member = io.BytesIO()
        np.save(member, np.asarray(values, "<f8") if isinstance(values, tuple | list) else values)
        values = member.getvalue()
    whole = io.BytesIO()
    with zipfile.ZipFile(whole, "w", compression) as archive:
        archive.writestr("graph.json", document if isinstance(document, bytes) else json.dumps(document))
        archive.writestr("values.npy", values)
        archive.comment = bytes(64)
    return sealed(path, whole.getvalue())


def sealed(path, content):
    return written(path, content[:-64] + hashlib.sha256(content[:-64]).hexdigest().encode())


def written(path, content):
    path.unlink(missing_ok=True)  # some file systems wait for the disk when a file is overwritten
    path.write_bytes(content)
    return path


def document(*nodes, functions=()):
    """A document that holds the last of these nodes."""
    held = {"kind": "node", "outputs": [len(nodes) - 1], "functions": list(functions), "nodes": list(nodes)}
    return {"format": "graphnn", "version": 1} | held


def inputs(*shapes):
    return [
        {"op": "input", "name": f"x{i}", "whole": False, "shape": list(shape)}
        for i, shape in enumerate(shapes)
    ]
