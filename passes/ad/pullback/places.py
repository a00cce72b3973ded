"""Adjoints, and the code that stores and loads active floats in the places that `layout` has given them.

a.(i)    becomes    (fst a).(i),    and in the backward pass    (snd a).(i) <- (snd a).(i) + d
"""

from collections.abc import Callable, Iterable, Sequence

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Const, Var
from nablam.lang.diagnostics import Span
from nablam.lang.rewrite import Build
from nablam.lang.types import FLOAT, INT, UNIT, Type, array_of, ref_of
from nablam.passes.ad.activity import Activity
from nablam.passes.ad.pullback.layout import Layout, adjoint_type, boxed_type
from nablam.passes.ad.pullback.residuals import READ_AGAIN, WRITE_AGAIN, Residuals, Role
from nablam.passes.flow import Shape
from nablam.passes.loops import LoopBuilder

Leaf = tuple[Var, int]  # One of the active floats of a variable.
Amounts = Sequence[Atom | None]  # An adjoint. None is zero.
Home = tuple[Atom] | tuple[Atom, Atom]  # A cell, or a shadow and an index.
ZERO = Const(0.0)


class Places(LoopBuilder):
    """Rewrites data to its layout. In differentiated code, each operation also leaves a step of the backward pass."""

    def __init__(self, activity: Activity) -> None:
        super().__init__()
        self.flow, self.layout, self.residuals = activity.flow, Layout(activity), Residuals()
        self.steps: list[tuple[Span, Callable[[], object]]] | None = None
        self.adjoints: dict[Leaf, Atom] = {}
        self.homes: dict[Atom, Home] = {}  # Where the adjoint is of a variable that was loaded from a place.
        self.views: dict[Atom, tuple[Atom, int]] = {}  # The tuple that a variable is part of, and its first leaf.
        self.gates: dict[
            Atom, Atom
        ] = {}  # For an adjoint, a slope at a kink. If that is zero, so is this, to any order.
        self.parts: dict[Atom, Sequence[Atom]] = {}

    def type_of(self, variable: Var) -> Type:
        return self.layout.type(self.flow.shape(variable))

    def build(self, body: Build, parameters: Iterable[Var] = ()) -> Block:
        return self.residuals.trim(super().build(body, parameters))

    def width(self, atom: Atom) -> int:
        return self.layout.width(self.flow.shape(atom)) if isinstance(atom, Var) else 0

    def later(self, step: Callable[[], object], *needed: object) -> None:
        if self.steps is not None and all(needed):
            self.steps.append((self.span, step))

    def having(self, role: Role, atom: Atom) -> Atom:
        self.residuals.roles[atom] = role
        return atom

    # ---- Tuples are taken apart as they are written, so that a part can be kept without the whole. ----

    def pack(self, items: Sequence[Atom], name: str = "") -> Atom:
        if len(items) < 2:
            return super().pack(items)
        whole = self.having(Role.OPTIONAL, super().pack(items, name))
        self.parts[whole] = items
        return whole

    def field(self, whole: Atom, index: int, name: str = "") -> Atom:
        if whole in self.parts:
            return self.parts[whole][index]
        return self.having(Role.OPTIONAL, super().field(whole, index, name))

    def split(self, variable: Var, atom: Atom) -> Atom:
        """Take an array and its shadow apart where they are bound, and so outside the loops that use them."""
        if atom not in self.parts and self.layout.is_shadowed(self.flow.shape(variable)):
            self.parts[atom] = [self.field(atom, 0, variable.name), self.field(atom, 1, adjoint_name(variable))]
        return atom

    def body(self, block: Block) -> Atom:
        for parameter in block.parameters:
            self.split(parameter, self.atom(parameter))
        return super().body(block)

    # ---- Adjoints ----

    def take(self, variable: Var) -> Amounts:
        return [self.adjoints.pop((variable, k), None) for k in range(self.width(variable))]

    def give(self, atom: Atom, amounts: Amounts, offset: int = 0) -> None:
        for k, amount in enumerate(amounts if self.width(atom) else (), offset):
            if amount and amount is not ZERO and isinstance(atom, Var):
                before, name = self.adjoints.get((atom, k)), adjoint_name(atom)
                self.adjoints[atom, k] = (
                    self.emit(c.Prim("+."), [before, amount], FLOAT, name=name) if before else amount
                )

    def peek(self, home: Home) -> list[Atom]:
        held = self.emit(c.Prim("!") if len(home) == 1 else READ_AGAIN, home, home[0].type.arguments[0])
        return self.unpack(held, len(held.type.arguments) or 1)

    def poke(self, home: Home, amounts: Sequence[Atom]) -> Atom:
        return self.emit(c.Prim(":=") if len(home) == 1 else WRITE_AGAIN, [*home, self.pack(amounts)], UNIT)

    def accumulate(self, home: Home, amounts: Amounts, offset: int = 0) -> None:
        if any(amounts):
            sums = self.peek(home)
            for k, amount in enumerate(amounts, offset):
                sums[k] = self.prim("+.", sums[k], amount) if amount else sums[k]
            self.poke(home, sums)

    def locate(self, atom: Atom) -> tuple[Atom, int]:
        """The variable that holds an active float's adjoint or knows its home, and which of its leaves that is."""
        offset = 0
        while atom in self.views:
            atom, start = self.views[atom]
            offset += start
        return atom, offset

    def adjoint(self, atom: Atom) -> Atom:
        whole, k = self.locate(atom)
        if not self.width(atom) or not isinstance(whole, Var):
            return ZERO
        return self.peek(self.homes[whole])[k] if whole in self.homes else self.adjoints.get((whole, k), ZERO)

    def seed(self, atom: Atom, amount: Atom) -> None:
        whole, k = self.locate(atom)
        if self.width(atom) and whole in self.homes:
            self.accumulate(self.homes[whole], [amount], k)
        elif self.width(atom):
            self.give(whole, [amount], k)

    # ---- Storing and loading ----

    def loaded(self, variable: Var, home: Home) -> None:
        if self.steps is None:
            self.homes[variable] = home
        self.later(lambda: self.accumulate(home, self.take(variable)))

    def box(self, atom: Atom, place: Shape) -> Atom:
        if not (width := self.layout.width(place)):
            return self.atom(atom)
        cell = self.emit(
            c.Prim("ref"), [self.pack([ZERO] * width)], ref_of(adjoint_type(width)), name=adjoint_name(atom)
        )
        self.later(lambda: self.give(atom, self.peek((cell,))), self.width(atom))
        return self.pack([self.atom(atom), cell])

    def unbox(self, boxed: Atom, variable: Var) -> Atom:
        if not self.width(variable):
            return boxed
        self.loaded(variable, (self.field(boxed, 1, adjoint_name(variable) or "d"),))
        return self.field(boxed, 0, variable.name or "value")

    def case_fields(self, case: Block) -> list[Var]:
        """The parameters of a case, in their boxes."""
        return [Var(field.name, boxed_type(self.type_of(field), self.width(field))) for field in case.parameters]

    def enter_case(self, case: Block, fields: Sequence[Var]) -> Block:
        self.atoms |= {old: self.unbox(new, old) for old, new in zip(case.parameters, fields, strict=True)}
        return case

    def shadow(self, array: Var, size: Atom) -> Atom:
        zeros = self.pack([ZERO] * self.layout.width(self.flow.shape(array).item()))
        return self.having(
            Role.SHADOW, self.emit(c.Prim("Array.make"), [size, zeros], array_of(zeros.type), name=adjoint_name(array))
        )

    def stable(self, container: Atom, result: Atom) -> Atom:
        return result if self.flow.shape(container) in self.layout.written else self.having(Role.STABLE, result)

    def binding(self, binding: Binding) -> Atom:
        operator, arguments, target = binding.operator, binding.arguments, binding.target
        own, widths = self.flow.shape(target), [self.layout.width(port.root) for port in self.flow.ports[binding]]
        match operator:
            case c.MakeTuple():
                self.later(lambda: self.share(arguments, widths, self.take(target)), sum(widths))
                return self.pack(self.arguments(binding), target.name)
            case c.Field(index):
                whole = self.flow.shape(arguments[0])
                start = sum(self.layout.width(part.root) for key, part in whole.parts.items() if key in range(index))
                if self.steps is None:
                    self.views[target] = arguments[0], start
                self.later(lambda: self.give(arguments[0], self.take(target), start), self.width(target))
                return self.field(self.atom(arguments[0]), index, target.name)
            case c.MakeArray() | c.Prim("Array.make") if self.layout.is_shadowed(own):
                return self.make_array(binding)
            case c.Prim(".()" | ".()<-" | "Array.length") if self.layout.is_shadowed(self.flow.shape(arguments[0])):
                return self.access(binding)
            case c.Construct() | c.MakeArray() | c.Prim("ref" | ":=" | "Array.make" | ".()<-"):
                boxed = [
                    self.box(atom, port.root) for atom, port in zip(arguments, self.flow.ports[binding], strict=True)
                ]
                return self.emit(operator, boxed, self.type_of(target), name=target.name)
            case c.Prim("!" | ".()"):
                place = self.arguments(binding)
                held = self.emit(operator, place, place[0].type.arguments[0], name=target.name)
                return self.unbox(self.stable(arguments[0], held), target)
        return super().binding(binding)

    def share(self, atoms: Sequence[Atom], widths: Sequence[int], amounts: Amounts) -> None:
        """Give each atom its stretch of an adjoint."""
        start = 0
        for atom, width in zip(atoms, widths, strict=True):
            self.give(atom, amounts[start : start + width])
            start += width

    def make_array(self, binding: Binding) -> Atom:
        def hand_back() -> None:
            for k, item in enumerate(items):
                self.give(item, self.peek((shadow, Const(k))) if self.width(item) else ())

        def add_up() -> None:
            def turn() -> list[Atom]:
                return [self.prim("+.", *pair) for pair in zip(sums, self.peek((shadow, index)), strict=True)]

            index, sums = Var("i", INT), [Var(adjoint_name(items[1]), FLOAT) for _ in range(self.width(items[1]))]
            ends = [Const(0), self.prim("-", arguments[0], Const(1))]
            self.give(items[1], self.fold("add_up", 1, ends, index, dict.fromkeys(sums, ZERO), turn))

        target, items, arguments = binding.target, binding.arguments, self.arguments(binding)
        values = self.emit(binding.operator, arguments, self.type_of(target).arguments[0], name=target.name)
        literal = binding.operator == c.MakeArray()
        shadow = self.shadow(target, Const(len(items)) if literal else arguments[0])
        self.later(hand_back if literal else add_up, any(map(self.width, items)))
        return self.pack([values, shadow])

    def access(self, binding: Binding) -> Atom:
        """A write gives its slot a new adjoint. That is zero already, unless an earlier call has used the array."""

        def undo() -> None:
            self.give(binding.arguments[2], self.peek(home) if self.width(binding.arguments[2]) else ())
            self.poke(home, zeros)

        pair, *others = self.arguments(binding)
        array, target = binding.arguments[0], binding.target
        result = self.emit(binding.operator, [self.field(pair, 0), *others], self.type_of(target), name=target.name)
        if not others:
            return result
        home, zeros = (self.field(pair, 1), others[0]), [ZERO] * self.layout.width(self.flow.shape(array).item())
        if binding.operator == c.Prim(".()"):
            self.loaded(target, home)
            return self.stable(array, result)
        if self.steps is not None and self.flow.shape(array) in self.layout.escaping:
            self.poke(home, zeros)
        self.later(undo)
        return result


def adjoint_name(atom: Atom) -> str:
    return f"d_{atom.name}" if isinstance(atom, Var) and atom.name else ""
