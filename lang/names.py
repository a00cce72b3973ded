"""Names that differ from each other and keep their stems."""

import re
from collections.abc import Container, Iterator
from contextlib import contextmanager

from nablam.lang.parse.lexer import KEYWORDS

RESERVED = KEYWORDS | {"inf", "nan"}  # Constants are printed by these names.

_SIGNS = dict(
    zip(
        "!$%&*+-./:<=>?@^|~",
        "bang dollar percent amp times plus minus dot slash colon less equal greater query at hat bar tilde".split(),  # noqa: SIM905
        strict=True,
    )
)


def plain(name: str) -> str:
    """A name with no module in it, and no sign: `List.map` is `list_map`, and `Vec.+|` is `vec_plus_bar`."""
    if name.isidentifier():
        return name
    path, last = re.findall(r"^((?:\w[\w']*\.(?=.))*)(.*)", name, re.DOTALL)[0]
    words = [_SIGNS.get(word, word) for word in re.findall(r"[\w'\u0300-\u036f]+|.", last)]
    return "_".join([*path.lower().split(".")[:-1], *words])


class Names:
    """Hands out `x`, `x_2`, `x_3` and so on, avoiding `reserved` and what it has handed out before."""

    def __init__(self, reserved: Container[str] = ()) -> None:
        self._reserved = reserved
        self._counts: dict[str, int] = {}
        self._history: list[tuple[str, str, int]] = []  # Each name given, its stem, and the stem's count before.

    def __contains__(self, name: object) -> bool:
        return name in self._counts or name in self._reserved

    def fresh(self, stem: str) -> str:
        stem = re.sub(r"(?<=.)_[1-9][0-9]*$", "", stem) if stem in self else stem  # A copy of `x_2` is no `x_2_2`.
        name, before = stem, self._counts.get(stem, 0)
        while name in self:
            self._counts[stem] = self._counts.get(stem, 1) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._counts[name] = 1
        self._history.append((name, stem, before))
        return name

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The names handed out inside are free again afterwards."""
        start = len(self._history)
        yield
        while len(self._history) > start:
            name, stem, before = self._history.pop()
            del self._counts[name]
            if before:
                self._counts[stem] = before
            else:
                self._counts.pop(stem, None)
