"""Names that differ from each other and keep their stems."""

from collections.abc import Container


class Names:
    """Hands out `x`, `x_2`, `x_3` and so on, avoiding `reserved` and what it has handed out before."""

    def __init__(self, reserved: Container[str] = ()) -> None:
        self._reserved = reserved
        self._counts: dict[str, int] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._counts or name in self._reserved

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self:
            self._counts[stem] = self._counts.get(stem, 1) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._counts[name] = 1
        return name
