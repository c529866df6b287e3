"""The graphnn command, for people with a formula and no script."""

from graphnn.cli.command import main

__all__ = ["main"]
