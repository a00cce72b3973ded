"""Give derivative calls their own copy of the code that they reach, with custom rules and checkpoints spelled out.

    custom_vjp f rule x    becomes    let y = map #track (custom_vjp f rule (map #primal x)) in
                                      #defer (visit2 #seed x (rule x y (map #adjoint y))); y

    checkpoint f x         becomes    let y = map #track (#plain (f x)) in
                                      #defer (#start; #run (visit2 #seed (f x) (map #adjoint y))); y

That is reverse mode. The `custom_vjp` that remains gives the value, for the derivative calls around this one.
A mode that has only the other mode's rule transposes it, by a `vjp` that the next round removes.
"""

from collections.abc import Mapping
from enum import Enum, auto
from functools import cache, partial

from attrs import evolve

from nablam.lang import core as c
from nablam.lang import messages
from nablam.lang.core import NOTHING, Atom, Binding, Const, Function, Program, Var
from nablam.lang.effects import reads, stores_in
from nablam.lang.forms import operands
from nablam.lang.graphs import reachable
from nablam.lang.primitives import BARRIERS, CUSTOM, PRIMITIVES, RULES, Primitive
from nablam.lang.types import UNIT, tuple_of
from nablam.passes.ad.activity import Activity, entries_of, inside_of
from nablam.passes.ad.boundary import REVERSE, Boundary, Run
from nablam.passes.ad.checkpoints.effects import Recomputation
from nablam.passes.ad.checkpoints.replay import refuse_cycles, snapshot
from nablam.passes.ad.floats import FLOATS
from nablam.passes.ad.sites import function_of
from nablam.passes.analysis.flow import within


class Verdict(Enum):
    """What reaches a custom rule or a checkpoint."""

    PASSIVE = auto()
    ACTIVE = auto()
    MAY_CAPTURE = auto()  # The function of a custom rule may use an active float that is not in its `x`.


def survey(program: Program, mode: str) -> dict[Binding, Verdict]:
    """A verdict on each rule that the expanded calls reach, from an analysis of a trial copy."""
    if RULES.isdisjoint(c.primitives_in(*[program.functions[f] for f in inside_of(program, mode not in REVERSE)])):
        return {}
    copier = _Copier(program, mode, "", {}, {})
    trial = copier.finish(program)
    # With this signature nothing flows from `x` into the two functions, so what is active in them is captured.
    activity = Activity(trial, {**PRIMITIVES, **{name: Primitive(name, "'f -> 'r -> 'x -> 'y") for name in CUSTOM}})
    flow, closures = activity.flow, operands(trial)

    @cache
    def captures(f: Function) -> bool:
        bodies = c.reached_from(trial, [f])
        read = {flow.shape(b.arguments[0]) for b in c.walk(*bodies.values()) if reads(b.operator)}
        seen = reachable(flow.parameters(f), lambda s: s.successors() if s.type.name != "ref" or s in read else ())
        if activity.active.keys().isdisjoint(seen):
            return False  # It may still share a type with active data, as all exceptions do.
        moves = activity.moves(bodies)
        moved = reachable([shape for shape in moves if shape in activity.active], moves.__getitem__)
        used = [
            flow.shape(argument)
            for b in c.walk(*bodies.values())
            if isinstance(b.operator, c.Prim) and b.operator.name != "stop_gradient"
            if PRIMITIVES[b.operator.name].run or b.operator.name in BARRIERS
            for argument in b.arguments
        ]
        used += [flow.shape(write.arguments[-1]) for write in stores_in(*bodies.values())]
        return any(shape in moved or shape in activity.active for shape in within([flow.result(f), *used]))

    def verdict(copy: Binding) -> Verdict:
        closure, inputs = closures[copy.arguments[0]], [copy.arguments[-1]]
        if copy.operator == c.Prim("checkpoint"):
            inputs += closure.arguments
        elif captures(function_of(closure)):
            return Verdict.MAY_CAPTURE
        return Verdict.ACTIVE if any(flow.shape(atom) in activity.changed for atom in inputs) else Verdict.PASSIVE

    return {original: verdict(copy) for original, copy in copier.rules.items()}


def copy_inside(
    program: Program,
    mode: str,
    suffix: str,
    verdicts: Mapping[Binding, Verdict],
    recomputed: Mapping[Binding, Recomputation],
) -> Program:
    """`mode` is the primitive that the expanded calls were, and `suffix` ends the name of each copy."""
    return _Copier(program, mode, suffix, verdicts, recomputed).finish(program)


class _Copier(Boundary):
    def __init__(
        self,
        program: Program,
        mode: str,
        suffix: str,
        verdicts: Mapping[Binding, Verdict],
        recomputed: Mapping[Binding, Recomputation],
    ) -> None:
        super().__init__(program)
        self.mode, self.verdicts, self.recomputed = mode, verdicts, recomputed
        entries = entries_of(program)
        self.copies = {
            f: f if f in entries else evolve(f, name=f.name.removeprefix("apply_") + (suffix and f"_{suffix}"))
            for f in inside_of(program, mode not in REVERSE)
        }
        self.rules: dict[Binding, Binding] = {}  # The copy of each rule that has no verdict.

    def finish(self, program: Program) -> Program:
        copies = {copy: self.block(program.functions[f]) for f, copy in self.copies.items()}
        return self.linker.link(evolve(program, functions=program.functions | copies | self.added))

    def follow(self, closure: Atom, x: Atom, name: str = "") -> Atom:
        f, captures = self.operand(closure)
        return self.call(self.copies[f], *captures, x, name=name)

    def binding(self, binding: Binding) -> Atom:
        operator, target = binding.operator, binding.target
        if isinstance(operator, c.Call) and operator.function in self.copies:
            return self.call(self.copies[operator.function], *self.arguments(binding), name=target.name)
        if operator == c.Prim("_by_blas"):  # It has no derivative, so the library's loops do the work.
            return self.emit(c.MakeArray(), (), target.type)
        if not isinstance(operator, c.Prim) or operator.name not in RULES:
            return super().binding(binding)
        verdict, x = self.verdicts.get(binding), self.atom(binding.arguments[-1])
        if operator.name == "_smooth_vjp" and self.mode not in REVERSE:
            return self.follow(binding.arguments[0], x, target.name)
        if operator.name in CUSTOM and verdict:
            return self.custom(operator.name, binding, x, verdict)
        if operator.name in CUSTOM:
            super().binding(binding)
        elif verdict and self.mode in REVERSE:
            return self.checkpoint(binding, x, verdict)
        else:
            f, captures = self.operand(binding.arguments[0])
            self.emit(operator, [self.closure(self.copies[f], *captures), x], target.type, name=target.name)
        self.rules[binding] = self.bindings[-1]
        return self.bindings[-1].target

    def checkpoint(self, binding: Binding, x: Atom, verdict: Verdict) -> Atom:
        def again(stock: Atom) -> Atom:
            now = saved and self.marked("#plain", partial(self.use, "exchange", saved), "now")
            y = self.follow(f, x, "y")
            if now:
                self.marked("#plain", partial(self.use, "exchange", now))
            return self.marked("#defer", lambda: self.seed(y, stock, messages.COTANGENT))

        def back() -> Atom:
            stock = self.marked("#plain", lambda: self.stock(self.each("#adjoint", outputs)), "d_y")
            self.prim("#start", Const(True))
            return self.marked("#run", lambda: again(stock))

        f, name = binding.arguments[0], binding.target.name
        if verdict is Verdict.PASSIVE:
            return self.marked("#plain", lambda: Boundary.binding(self, binding), name)
        if (how := self.recomputed[binding]).obstacle:
            return self.follow(f, x, name)
        saved = (
            self.marked("#plain", lambda: snapshot(self, [*self.operand(f)[1], x]), "saved") if how.replays else None
        )
        y = self.marked("#plain", lambda: self.apply(f, x))
        if how.cyclic:
            self.marked("#plain", lambda: refuse_cycles(self, y, how.cyclic))
        outputs = self.each("#track", self.each("#primal", y), name)
        self.marked("#defer", back)
        return self.copy_for(outputs, binding.target)

    def custom(self, name: str, binding: Binding, x: Atom, verdict: Verdict) -> Atom:
        def value() -> Atom:
            return self.emit(binding.operator, [self.atom(f), self.atom(rule), values], binding.target.type)

        def refuse(message: str) -> Atom:
            return self.emit(c.Prim("derivative_error"), [Const(message)], UNIT)

        def check(v: Atom) -> Atom:
            return self.branch(self.prim("#varies", v), lambda: refuse(messages.NO_SERIES), lambda: NOTHING)

        f, rule, _ = binding.arguments
        if self.mode == "derivatives":
            self.visit(x, check, "check")
        values = self.each("#primal", x, "x")
        y = self.marked("#plain", value, binding.target.name)
        if verdict is Verdict.MAY_CAPTURE:
            refuse(messages.CAPTURED + ". If it only seems to, use `--ad tower`, which checks as it runs")
        if verdict is not Verdict.ACTIVE or self.mode == "derivatives":
            return y
        if self.mode in REVERSE:
            return self.pull(name, binding, x, values, y)
        d_y = self.marked("#plain", lambda: self.along(name, rule, values, y, self.each("#tangent", x, "d_x")), "d_y")
        return self.perturb(y, d_y, messages.FORWARD_RULE)

    def pull(self, name: str, call: Binding, x: Atom, values: Atom, y: Atom) -> Atom:
        def back() -> Atom:
            d_x = self.along(name, call.arguments[1], values, y, self.each("#adjoint", outputs, "d_y"))
            return self.seed(inputs, d_x if d_x.type == FLOATS else self.stock(d_x), messages.RULE)

        inputs, outputs = self.copy_for(x, call.arguments[2]), self.each("#track", y, "y")
        self.marked("#defer", lambda: self.marked("#plain", back))
        return self.copy_for(outputs, call.target)

    def along(self, name: str, rule: Atom, x: Atom, y: Atom, change: Atom) -> Atom:
        """The change of `y` for a change of `x`, or in reverse mode the adjoint of `x` for that of `y`."""

        def linear(run: Run) -> Atom:
            result = self.stock(run(*map(self.copy, data)))
            return self.beside(data[forward], result, mismatch, lambda _, amount: amount, "refill")

        forward = name == "custom_jvp"
        if forward != (self.mode in REVERSE):
            # The rule may overwrite its arguments, which are still needed unless this is the last backward pass.
            given = (x, y) if self.mode == "vjp" else map(self.copy, (x, y))
            return self.apply(rule, *given, change, name="d_y" if forward else "d_x")
        taken, mismatch = (x, messages.FORWARD_RULE) if forward else (y, messages.RULE)
        data = [Var("x", x.type), Var("y", y.type), Var("d_x" if forward else "d_y", taken.type)]
        closure = self.closure(self.around(rule, "linear", data, linear), *self.operand(rule)[1], x, y)
        arguments = [closure, self.probe(taken, Const(1.0)), change]
        value, result = self.unpack(self.emit(c.Prim("vjp"), arguments, tuple_of([change.type, taken.type])), 2)
        self.check_linear(name, partial(self.apply, rule), x, y, *map(self.flatten, (value, change, result)))
        return result
