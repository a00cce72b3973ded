"""Reachability and strongly connected components, in an order that is the same on every run."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

T = TypeVar("T")


def reachable(roots: Iterable[T], successors: Callable[[T], Iterable[T]]) -> dict[T, None]:
    """The roots and all that they lead to, as an ordered set."""
    found = dict.fromkeys(roots)
    pending = list(found)
    while pending:
        for successor in successors(pending.pop()):
            if successor not in found:
                found[successor] = None
                pending.append(successor)
    return found


def reaching(targets: Iterable[T], graph: Mapping[T, Iterable[T]]) -> dict[T, None]:
    """The targets and all that lead to them."""
    predecessors: dict[T, list[T]] = {}
    for node, successors in graph.items():
        for successor in successors:
            predecessors.setdefault(successor, []).append(node)
    return reachable(targets, lambda node: predecessors.get(node, ()))


def components(graph: Mapping[T, Iterable[T]]) -> list[list[T]]:
    """Tarjan's strongly connected components, each after those that it leads to. Edges out of `graph` are ignored."""
    low: dict[T, int] = {}
    stack: list[T] = []
    result: list[list[T]] = []
    path: list[tuple[T, int, Iterator[T]]] = []

    def enter(node: T) -> None:
        low[node] = len(stack)
        path.append((node, len(stack), iter(graph[node])))
        stack.append(node)

    for root in graph:
        if root not in low:
            enter(root)
        while path:
            node, position, successors = path[-1]
            for successor in successors:
                if successor in low:
                    low[node] = min(low[node], low[successor])
                elif successor in graph:
                    enter(successor)
                    break
            else:
                path.pop()
                if low[node] == position:
                    result.append(stack[position:])
                    low.update(dict.fromkeys(stack[position:], len(graph)))
                    del stack[position:]
                elif path:
                    low[path[-1][0]] = min(low[path[-1][0]], low[node])
    return result


def is_cyclic(component: list[T], graph: Mapping[T, Iterable[T]]) -> bool:
    return len(component) > 1 or component[0] in graph[component[0]]
