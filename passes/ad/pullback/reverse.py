"""The walk that writes both passes. It does arithmetic and markers itself, and hands the rest to their files."""

from functools import cache

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.diagnostics import NOWHERE
from nablam.lang.effects import allocates
from nablam.lang.primitives import MARKERS, PRIMITIVES
from nablam.lang.types import FLOAT, INT
from nablam.passes.ad.activity import Activity
from nablam.passes.ad.pullback import places, scopes, slots
from nablam.passes.ad.pullback.adjoints import ZERO, Adjoints
from nablam.passes.ad.pullback.branches import reverse_branch
from nablam.passes.ad.pullback.calls import Calls, Version
from nablam.passes.ad.pullback.layout import CONSTANT
from nablam.passes.ad.pullback.loops import Loop
from nablam.passes.ad.pullback.residuals import Role
from nablam.passes.ad.pullback.writer import Writer
from nablam.passes.ad.strategy import Partials
from nablam.passes.simplify.inline import Inliner


def reverse(activity: Activity) -> Program:
    writer, functions = _Reverser(activity), dict[Function, Block]()
    main, calls = writer.block(activity.program.main), writer.calls
    for function, version in calls.pending:
        writer.enclosing, writer.adjoints = function, Adjoints(writer, writer.layout)
        body = writer.block(calls.bodies[function]) if version is Version.PLAIN else calls.body(function, version)
        if version is not Version.PLAIN or function in activity.entries:
            body = slots.name_captures(Inliner({}, differentiates=True).tidy(body))
        functions[calls.version(function, version)] = body
    return c.prune(Program(writer.layout.variants, functions, main))


class _Reverser(Writer):
    def __init__(self, activity: Activity) -> None:
        super().__init__(activity)
        self.calls, partials = Calls(self, activity), Partials(activity.program.variants)
        self.slope = cache(lambda name, index: partials.functions[partials.partial(PRIMITIVES[name], index, NOWHERE)])

    def body(self, block: Block) -> Atom:
        for parameter in block.parameters:
            places.split(self, parameter, self.atom(parameter))
        return super().body(block)

    def binding(self, binding: Binding) -> Atom:
        target, start = binding.target, len(self.bindings)
        # What no step takes is the adjoint of a constant.
        self.later(lambda: self.adjoints.take(target), target not in self.layout.aliases)
        if self.layout.kept and allocates(binding.operator) and self.layout.is_shadowed(self.flow.shape(target)):
            self.later(lambda: places.clear_shadow(self, target))
        result = self.operation(binding)
        return places.split(self, target, result) if any(b.target is result for b in self.bindings[start:]) else result

    def operation(self, binding: Binding) -> Atom:
        operator, arguments, target = binding.operator, binding.arguments, binding.target
        match operator:
            case c.Region(name) | c.Prim(name) if name in MARKERS or binding.blocks:
                return self.marker(name, binding)
            case c.Prim(name) if PRIMITIVES[name].partials and self.steps is not None and self.layout.leaves(target):
                return self.arithmetic(name, binding)
            case c.Call(function) if self.steps is not None and function in self.calls.active:
                return self.calls.call(function, binding)
            case c.Call(function) | c.Closure(function) if function in self.calls.bodies:
                operator = type(operator)(self.calls.version(function, Version.PLAIN))
                return self.emit(operator, self.arguments(binding), self.type_of(target), name=target.name)
            case c.If() | c.Match():
                return reverse_branch(self, binding)
            case c.Loop() | c.Generate():
                return Loop(self, binding).forward()
            case c.Prim("Array.make") if self.steps is not None and self.layout.leaves(arguments[1]):
                item = Block((Var("i", INT),), (), arguments[1])  # As a comprehension, whose reversal sums.
                return Loop(self, Binding(target, c.Generate(), arguments[:1], (item,), binding.span)).forward()
        return places.rewrite(self, binding) or super().binding(binding)

    def marker(self, name: str, binding: Binding) -> Atom:
        def plainly() -> Atom:
            return self.named(binding.target.name, lambda: self.plainly(binding.blocks[0]))

        match name, binding.arguments:
            case "#plain", _:
                return plainly()
            case "#track" | "#adjoint", (array,) if binding.blocks:
                return places.without_copying(self, name, array, binding.target) or plainly()
            case "#defer", _:
                self.later(plainly)
            case "#run", _:
                scope = scopes.both_passes(self, lambda: self.body(binding.blocks[0]), (), None, ())
                result = scopes.resume(self, scope)
                self.adjoints.give(scope.outputs, scopes.replay(self, scope, ()).values())
                return result
            case "#keep", _:
                return self.keep(*binding.blocks)
            case "#seed", (atom, amount):
                self.adjoints.give(self.layout.leaves(atom), [self.atom(amount)])
            case "#adjoint", (atom,):
                return next(map(self.adjoints.of, self.layout.leaves(atom)), ZERO)
            case "#track" | "#primal", (atom,):
                return self.atom(atom)
        return NOTHING

    def plainly(self, block: Block) -> Atom:
        steps, self.steps = self.steps, None
        result, self.steps = self.body(block), steps
        return result

    def keep(self, before: Block, after: Block) -> Atom:
        """The steps that the `#run` around has left go into a function, and it has none."""

        def back() -> Atom:
            self.adjoints.give(outputs := scopes.replay(self, scope, ()), outputs.values())
            return self.plainly(after)

        d_y = self.fresh(before.parameters[0])
        self.later(lambda: self.plainly(before))
        scope, self.steps = scopes.close(self, Block((), tuple(self.bindings), NOTHING), None, ()), []
        return self.lambda_(f"{self.enclosing.name}_back", [d_y], back, self.enclosing.origin)

    def arithmetic(self, name: str, binding: Binding) -> Atom:
        """The slopes are optional code of the forward pass, so that they can be saved or left to the backward one."""

        def back() -> None:
            (amount,) = self.adjoints.take(binding.target)
            for leaf, slope in slopes if amount is not ZERO else ():
                scaled = self.scale(slope, amount, "" if leaf in self.adjoints.sums else leaf.name)
                if gate := slope if slope in kinks else self.adjoints.gates.get(amount):
                    self.adjoints.gates[scaled] = gate
                self.adjoints.give([leaf], [scaled])

        y, start = super().binding(binding), len(self.bindings)
        slopes = [
            (leaf, self.inline_here(self.slope(name, index), [*self.arguments(binding), y]))
            for index, operand in enumerate(binding.arguments)
            for leaf in self.layout.leaves(operand)
            if leaf is not CONSTANT
        ]
        kinks = [added.target for added in self.bindings[start:] if added.operator == c.If()]
        for added in self.bindings[start:]:
            self.residuals.having(Role.OPTIONAL, added.target)
        self.later(back)
        return y

    def scale(self, slope: Atom, amount: Atom, name: str) -> Atom:
        if isinstance(slope, Const) and slope.value in (1.0, -1.0):
            return amount if slope.value == 1.0 else self.emit(c.Prim("~-."), [amount], FLOAT, name=name)
        return self.emit(c.Prim("times"), [slope, amount], FLOAT, name=name)
