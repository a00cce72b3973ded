"""The derivatives that Python can ask for, and where their arguments go."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")
_DIRECTIONS = {"jvp": "tangent", "vjp": "cotangent", "hvp": "vector"}


class Derivative(NamedTuple):
    """By the argument at `argnums`, or by a tuple of them. A direction comes right after the last of those."""

    name: str
    argnums: int | tuple[int, ...] = 0

    @property
    def chosen(self) -> tuple[int, ...]:
        return self.argnums if isinstance(self.argnums, tuple) else (self.argnums,)

    @property
    def directions(self) -> int:
        return int(self.name in _DIRECTIONS)

    def of(self, count: int) -> "Derivative":
        """For a function of `count` parameters: with no negative position."""
        if not self.chosen or not all(type(index) is int for index in self.chosen):
            raise TypeError(f"`argnums` must be an int or a tuple of ints, not {self.argnums!r}")
        if not all(-count <= index < count for index in self.chosen):
            raise TypeError(f"`argnums` is {self.argnums}, but there {'is' if count == 1 else 'are'} only {count}")
        chosen = tuple([index % count for index in self.chosen])
        if len(set(chosen)) < len(chosen):
            raise TypeError(f"`argnums` names an argument twice: {self.argnums}")
        return Derivative(self.name, chosen if isinstance(self.argnums, tuple) else chosen[0])

    def parameters(self, names: Sequence[str]) -> list[str]:
        """Its own, from those of the function."""
        direction, place = _DIRECTIONS.get(self.name, ""), max(self.chosen) + 1
        while direction in names:
            direction += "_"
        return [*names[:place], *[direction] * self.directions, *names[place:]]

    def split(self, arguments: Sequence[T]) -> tuple[list[T], list[T]]:
        """The function's arguments, and the direction if there is one."""
        place = max(self.chosen) + 1
        return [*arguments[:place], *arguments[place + self.directions :]], [*arguments[place:][: self.directions]]

    def blocks(self) -> list[tuple["Derivative", ...]]:
        """Some give a tuple of simpler derivatives, each of which is a chain, innermost first."""
        if isinstance(self.argnums, int) or self.name not in ("diff", "jacobian", "hessian"):
            return []
        if self.name == "hessian":
            return [(Derivative("grad", row), Derivative("jacobian", self.argnums)) for row in self.argnums]
        return [(Derivative(self.name, index),) for index in self.argnums]

    @staticmethod
    def stored(derivatives: Sequence["Derivative | str"]) -> tuple["Derivative", ...]:
        """A pickle may have only their names."""
        return tuple([Derivative(each) if isinstance(each, str) else each for each in derivatives])


def chained(
    derivatives: Sequence[Derivative], function: Callable[[Sequence[T]], T], derive: Callable[..., T]
) -> Callable[[Sequence[T]], T]:
    """`derive(derivative, function, arguments)` for each in turn, innermost first."""
    if not derivatives:
        return function
    return lambda arguments: derive(derivatives[-1], chained(derivatives[:-1], function, derive), arguments)
