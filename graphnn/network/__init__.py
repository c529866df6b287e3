"""Layered and wired networks, built from ordinary nodes."""

from graphnn.network.network import Network

__all__ = ["Network"]
