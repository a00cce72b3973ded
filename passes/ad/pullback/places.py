"""Adjoints, and the code that stores and loads active floats in the places that `layout` has given them.

a.(i)    becomes    (fst a).(i),    and in the backward pass    (snd a).(i) <- (snd a).(i) + d
"""

from collections.abc import Callable, Iterable, Sequence

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Const, Var
from nablam.lang.diagnostics import Span
from nablam.lang.types import FLOAT, UNIT, array_of, ref_of
from nablam.passes.ad.activity import Activity
from nablam.passes.ad.pullback.layout import CONSTANT, Layout, Leaf, adjoint_name, boxed_type
from nablam.passes.ad.pullback.residuals import READ_AGAIN, WRITE_AGAIN, Residuals, Role
from nablam.passes.analysis.flow import Shape
from nablam.passes.analysis.retype import Reshaper

Home = tuple[Atom] | tuple[Atom, Atom]  # Where an adjoint is stored: a cell, or a shadow and an index.
ZERO = Const(0.0)  # This very atom is an adjoint that is known to be zero, for which no code is written.


class Places(Reshaper, Residuals):
    """Rewrites data to its layout. In differentiated code, each operation also leaves a step of the backward pass."""

    def __init__(self, activity: Activity) -> None:
        self.layout = Layout(activity)
        super().__init__(self.layout)
        self.steps: list[tuple[Span, Callable[[], object]]] | None = None  # None in code that is not differentiated.
        self.adjoints: dict[Leaf, Atom] = {}  # The sums so far, in the backward pass that is being written.
        self.homes: dict[Leaf, tuple[Home, int]] = {}  # For the markers: the leaves that plain code has loaded.

    def later(self, step: Callable[[], object], needed: object = True) -> None:
        if self.steps is not None and needed:
            self.steps.append((self.span, step))

    # ---- Adjoints ----

    def take(self, variable: Var) -> list[Atom]:
        return [self.adjoints.pop(leaf, ZERO) for leaf in self.layout.leaves(variable)]

    def give(self, leaves: Iterable[Leaf], amounts: Iterable[Atom]) -> None:
        for leaf, amount in zip(leaves, amounts, strict=False):
            if leaf in self.homes:
                home, index = self.homes[leaf]
                self.accumulate(home, [*[ZERO] * index, amount])
            elif leaf is not CONSTANT and amount is not ZERO:
                self.adjoints[leaf] = self.plus(self.adjoints.get(leaf, ZERO), amount, leaf.name)

    def plus(self, a: Atom, b: Atom, name: str = "") -> Atom:
        return b if a is ZERO else a if b is ZERO else self.emit(c.Prim("+."), [a, b], FLOAT, name=name)

    def adjoint(self, leaf: Leaf) -> Atom:
        if leaf not in self.homes:
            return self.adjoints.get(leaf, ZERO)
        home, index = self.homes[leaf]
        return self.peek(home)[index]

    def peek(self, home: Home) -> list[Atom]:
        held = self.emit(c.Prim("!") if len(home) == 1 else READ_AGAIN, home, home[0].type.arguments[0])
        return self.unpack(held, len(held.type.arguments) or 1)

    def poke(self, home: Home, amounts: Sequence[Atom]) -> None:
        self.emit(c.Prim(":=") if len(home) == 1 else WRITE_AGAIN, [*home, self.pack(amounts)], UNIT)

    def accumulate(self, home: Home, amounts: Sequence[Atom]) -> None:
        if any(amount is not ZERO for amount in amounts):
            sums = self.peek(home)
            self.poke(home, [*map(self.plus, sums, amounts), *sums[len(amounts) :]])

    def stored(self, atom: Atom, home: Home) -> None:
        """What has gathered in the home by then goes to the value that was put there."""
        self.later(lambda: self.give(self.layout.leaves(atom), self.peek(home)), self.layout.leaves(atom))

    def loaded(self, variable: Var, home: Home) -> None:
        if self.steps is None:
            self.homes |= {leaf: (home, index) for index, leaf in enumerate(self.layout.leaves(variable))}
        self.later(lambda: self.accumulate(home, self.take(variable)))

    # ---- Boxes ----

    def zeros(self, place: Shape) -> list[Atom]:
        return [ZERO] * self.layout.width(place.root)

    def box(self, atom: Atom, place: Shape) -> Atom:
        if not self.zeros(place):
            return self.atom(atom)
        zeros = self.pack(self.zeros(place))
        cell = self.emit(c.Prim("ref"), [zeros], ref_of(zeros.type), name=adjoint_name(atom))
        self.stored(atom, (cell,))
        return self.pack([self.atom(atom), cell])

    def unbox(self, boxed: Atom, variable: Var) -> Atom:
        if not self.layout.leaves(variable):
            return boxed
        self.loaded(variable, (self.field(boxed, 1, adjoint_name(variable) or "d"),))
        return self.field(boxed, 0, variable.name or "value")

    def case_fields(self, case: Block) -> list[Var]:
        """The parameters of a case, in their boxes."""
        return [Var(x.name, boxed_type(self.type_of(x), len(self.layout.leaves(x)))) for x in case.parameters]

    def enter_case(self, case: Block, fields: Sequence[Var]) -> Block:
        self.atoms |= {old: self.unbox(new, old) for old, new in zip(case.parameters, fields, strict=True)}
        return case

    # ---- Shadows ----

    def shadow(self, array: Var, size: Atom) -> Atom:
        zeros = self.pack(self.zeros(self.flow.shape(array).item()))
        shadow = self.emit(c.Prim("Array.make"), [size, zeros], array_of(zeros.type), name=adjoint_name(array))
        return self.having(Role.SHADOW, shadow)

    def split(self, variable: Var, atom: Atom) -> Atom:
        """Take an array and its shadow apart where they are bound, and so outside the loops that use them."""
        if atom not in self.parts and self.layout.is_shadowed(self.flow.shape(variable)):
            self.parts[atom] = [self.field(atom, 0, variable.name), self.field(atom, 1, adjoint_name(variable))]
        return atom

    def body(self, block: Block) -> Atom:
        for parameter in block.parameters:
            self.split(parameter, self.atom(parameter))
        return super().body(block)

    def make_array(self, binding: Binding) -> Atom:
        """A literal, or `Array.make` of a constant."""
        target, arguments = binding.target, self.arguments(binding)
        values = self.emit(binding.operator, arguments, self.type_of(target).arguments[0], name=target.name)
        shadow = self.shadow(target, Const(len(arguments)) if binding.operator == c.MakeArray() else arguments[0])
        for index, item in enumerate(binding.arguments):
            self.stored(item, (shadow, Const(index)))
        return self.pack([values, shadow])

    def access(self, binding: Binding) -> Atom:
        """A write gives its slot a new adjoint. That is zero already, unless an earlier call has used the array."""
        (pair, *others), target, array = self.arguments(binding), binding.target, self.flow.shape(binding.arguments[0])
        result = self.emit(binding.operator, [self.field(pair, 0), *others], self.type_of(target), name=target.name)
        if not others:
            return result
        home = self.field(pair, 1), others[0]
        if binding.operator == c.Prim(".()"):
            self.loaded(target, home)
            return self.stable(array, result)
        if self.steps is not None and array in self.layout.escaping:
            self.poke(home, self.zeros(array.item()))
        self.later(lambda: self.poke(home, self.zeros(array.item())))
        self.stored(binding.arguments[2], home)
        return result

    def stable(self, container: Shape, result: Atom) -> Atom:
        return result if container in self.layout.written else self.having(Role.STABLE, result)

    def binding(self, binding: Binding) -> Atom:
        operator, arguments, target = binding.operator, binding.arguments, binding.target
        match operator:
            case c.MakeTuple():
                return self.pack(self.arguments(binding), target.name)
            case c.Field(index):
                return self.field(self.atom(arguments[0]), index, target.name)
            case c.MakeArray() | c.Prim("Array.make") if self.layout.is_shadowed(self.flow.shape(target)):
                return self.make_array(binding)
            case c.Prim(".()" | ".()<-" | "Array.length") if self.layout.is_shadowed(self.flow.shape(arguments[0])):
                return self.access(binding)
            case c.Construct() | c.MakeArray() | c.Prim("ref" | ":=" | "Array.make" | ".()<-"):
                boxed = list(map(self.box, arguments, self.flow.ports[binding]))
                return self.emit(operator, boxed, self.type_of(target), name=target.name)
            case c.Prim("!" | ".()"):
                place = self.arguments(binding)
                held = self.emit(operator, place, place[0].type.arguments[0], name=target.name)
                return self.unbox(self.stable(self.flow.shape(arguments[0]), held), target)
        return super().binding(binding)
