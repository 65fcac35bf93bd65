"""The operations on a module's input, arranged as a list in which a residual sum holds two lists."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from torch import fx


@dataclass(frozen=True)
class Sum:
    """A ``node`` that reads two maps, each made by a list of steps from one earlier map."""

    node: fx.Node
    branch: list[Step]
    shortcut: list[Step]


Step: TypeAlias = "fx.Node | Sum"


class Tangled(Exception):
    """A ``node`` whose result crosses from one side of a sum to another place."""

    def __init__(self, node: fx.Node) -> None:
        self.node = node


def arrange(sources: Mapping[fx.Node, Sequence[fx.Node]], first: fx.Node, last: fx.Node) -> list[Step]:
    """The steps from ``first`` to ``last``. ``sources`` has the one or two nodes that each reads, in the order run."""
    # For each node, the one before it in its own list.
    before: dict[fx.Node, fx.Node] = {}

    def lineage(node: fx.Node) -> list[fx.Node]:
        nodes = [node]
        while nodes[-1] is not first:
            nodes.append(before[nodes[-1]])
        return nodes

    for node, read in sources.items():
        others = set(lineage(read[-1]))
        before[node] = next(earlier for earlier in lineage(read[0]) if earlier in others)

    placed: set[fx.Node] = set()

    def between(start: fx.Node, end: fx.Node) -> list[Step]:
        nodes = lineage(end)
        return [step(node) for node in reversed(nodes[: nodes.index(start)])]

    def step(node: fx.Node) -> Step:
        if node in placed:
            raise Tangled(node)
        placed.add(node)
        if len(sources[node]) == 1:
            return node
        branch, shortcut = sorted((between(before[node], end) for end in sources[node]), key=_length, reverse=True)
        return Sum(node, branch, shortcut)

    return between(first, last)


def _length(steps: Sequence[Step]) -> int:
    return sum(1 + _length(step.branch) + _length(step.shortcut) if isinstance(step, Sum) else 1 for step in steps)
