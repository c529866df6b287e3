"""The command's options, and what it prints."""

from __future__ import annotations

import argparse
import io
import re
import sys
import warnings
from collections.abc import Sequence

import graphnn
from graphnn.checking import check
from graphnn.checking.words import listed
from graphnn.cli.reading import find, read_claims, read_formula, read_values
from graphnn.cli.table import derivatives, step_names, table
from graphnn.graph import Graph
from graphnn.runtime import NotFiniteWarning

WRONG_CLAIM, BAD_INPUT = 1, 2

_EXAMPLES = """\
examples:
  graphnn "log(x1) + x1*x2 - sin(x2)" --at x1=2 x2=5 --explain x1
  graphnn "x^2 * sin(x)" --check "x = 2x*sin(x) + x^2*cos(x)"
  graphnn "s = w*x; o = sigmoid(s); e = (o - z)^2/2" --at w=0.5 x=1 z=0.8 --draw neuron.svg

The exit status is 0 if all is well, 1 if a claim is wrong, and 2 if the input cannot be read."""


def _options() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(
        "graphnn",
        usage="graphnn FORMULA [--at NAME=VALUE ...] [--explain NAME ...] [--check [NAME=CLAIM ...]] "
        "[--second] [--draw FILE]",
        description="Differentiate a formula step by step, and check the derivative that you worked out.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = options.add_argument
    add("formula", nargs="+", metavar="FORMULA", help="name its parts with definitions: 'u = x^2; sin(u)'")
    add(
        "--at",
        nargs="+",
        action="extend",
        metavar="NAME=VALUE",
        help="the point; without it, formulas are printed",
    )
    add(
        "--explain",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="derive ∂y/∂NAME step by step",
    )
    add(
        "--check",
        nargs="*",
        action="extend",
        metavar="NAME=CLAIM",
        help="your formula or number for ∂y/∂NAME; with none, compare with numerical differences",
    )
    add("--second", action="store_true", help="second derivatives, in the table and in all of the above")
    add("--draw", metavar="FILE", help="save a diagram: .svg, .png, .pdf, .dot or .html")
    return options


def _protected(argument: str) -> str:
    """Keep argparse from taking -x^2 for an option, and undo a word processor's long dash in a real one."""
    if option := re.fullmatch(r"(?:--|[–—])((?:at|explain|check|second|draw)(?:=.*)?)", argument):
        return f"--{option[1]}"
    is_option = argument == "-h" or re.match(r"--($|[a-z]{2,}(=|$))", argument)
    return f" {argument}" if argument.startswith("-") and not is_option else argument


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a redirected stream may default to an encoding without ∂
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    asked = _options().parse_args([_protected(a) for a in (sys.argv[1:] if arguments is None else arguments)])
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", NotFiniteWarning)
            sections, holds = _answer(asked)
    except (ValueError, OSError) as error:
        print(f"graphnn: {error}", file=sys.stderr)
        return BAD_INPUT
    print("\n\n".join(sections))
    for warning in caught[:1]:
        cause, _, _ = str(warning.message).partition(" That node was built")  # by no line of the user's
        print(f"graphnn: {cause}", file=sys.stderr)
    return 0 if holds else WRONG_CLAIM


def _answer(asked: argparse.Namespace) -> tuple[list[str], bool]:
    """The paragraphs to print, and whether all claims hold."""
    at = None if asked.at is None else read_values(asked.at)
    y = read_formula(" ".join(asked.formula), list(at or ()))
    graph, order = Graph(y), 1 + asked.second
    if at is not None or not graph.inputs:
        at = at or {}
        _require_all(graph, at)
    explained = [find(name, graph) for typed in asked.explain for name in typed.replace(",", " ").split()]

    # Reports and derivations come before the steps are named: each name would add a link to their chains.
    claims = {} if asked.check is None else read_claims(asked.check, graph, order) or {order: {}}
    reports = [check(y, stated or None, at, k) for k, stated in claims.items()]
    steps = {} if at is None else step_names(graph)
    derivations = [str(graphnn.explain(y, node, at, order, labels=steps)) for node in explained]
    for node, name in steps.items():
        node.named(name)
    sections = [derivatives(y, order) if at is None else table(y, at, order), *derivations]
    if asked.draw is not None:
        graphnn.draw(y, at=at, order=order).save(asked.draw.strip())
        sections.append(f"Saved the diagram as {asked.draw.strip()}.")
    return [*sections, *map(str, reports)], all(reports)


def _require_all(graph: Graph, at: dict[str, float]) -> None:
    """A value that the formula does not use is allowed: it may be one term of a longer exercise."""
    if missing := [str(node.name) for node in graph.inputs if node.name not in at]:
        run_together = [name for name in missing if len(name) > 1 and set(name) <= set(at)]
        advice = f" For a product, write {'*'.join(run_together[0])}." if run_together else ""
        raise ValueError(f"--at gives no value for {listed(missing[:8])}. Add {missing[0]}=….{advice}")
