"""What the files of this folder share while they write a forward pass and the steps of its backward pass."""

from collections.abc import Callable, Iterable, Sequence

from nablam.lang.core import Atom, Block, Function, Var
from nablam.lang.diagnostics import Span
from nablam.lang.rewrite import Build
from nablam.lang.types import UNIT
from nablam.passes.ad.activity import Activity
from nablam.passes.ad.pullback.adjoints import Adjoints
from nablam.passes.ad.pullback.layout import Layout
from nablam.passes.ad.pullback.residuals import Residuals, Role
from nablam.passes.analysis.retype import Reshaper


class Writer(Reshaper):
    """A tuple's `parts` are remembered, so that one can be kept without the whole."""

    def __init__(self, activity: Activity) -> None:
        self.layout = Layout(activity)
        super().__init__(self.layout)
        self.residuals, self.adjoints = Residuals(), Adjoints(self, self.layout)
        self.steps: list[tuple[Span, Callable[[], object]]] | None = None  # None in code that is not differentiated.
        self.parts: dict[Atom, Sequence[Atom]] = {}
        self.enclosing = Function("main", (), UNIT, origin="main")

    def later(self, step: Callable[[], object], needed: object = True) -> None:
        """Leave a step of the backward pass. They are written last first."""
        if self.steps is not None and needed:
            self.steps.append((self.span, step))

    def pack(self, items: Sequence[Atom], name: str = "") -> Atom:
        whole = super().pack(items, name)
        if len(items) > 1:
            self.parts[self.residuals.having(Role.OPTIONAL, whole)] = items
        return whole

    def field(self, whole: Atom, index: int, name: str = "") -> Atom:
        if whole in self.parts:
            return self.parts[whole][index]
        return self.residuals.having(Role.OPTIONAL, super().field(whole, index, name))

    def build(self, body: Build, parameters: Iterable[Var] = ()) -> Block:
        return self.residuals.trim(super().build(body, parameters))
