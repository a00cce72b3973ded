"""The forward and the backward pass of arithmetic, branches, loops and calls.

A branch is reversed by the same branch, and a loop that counts by one that counts back. What they must save comes
out with the branch's result, or goes into one array for each value. Functions that tail-call each other in a circle
hand on the backpropagator of all that came before, so both passes stay loops.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.diagnostics import NOWHERE
from nablam.lang.graphs import components, is_cyclic, reaching
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.rewrite import Build, Builder, Rewriter
from nablam.lang.types import FLOAT, INT, UNIT, Type, array_of, arrow, tuple_of
from nablam.passes.ad.activity import Activity, differentiated
from nablam.passes.ad.pullback.places import ZERO, Amounts, Leaf, Places, adjoint_type
from nablam.passes.ad.pullback.residuals import Role
from nablam.passes.ad.strategy import Partials


def reverse(activity: Activity) -> Program:
    return _Reverser(activity).run()


class Scope(NamedTuple):
    """A block and its reversal. That takes the adjoint of the result, and gives those of the `leaves`."""

    forward: Block
    saved: list[Var]
    backward: Block
    leaves: list[Leaf]
    outputs: Sequence[Atom]


class _Reverser(Places):
    def __init__(self, activity: Activity) -> None:
        super().__init__(activity)
        self.source, partials = activity.program, Partials(activity.program.variants)
        self.slope = cache(lambda name, index: partials.functions[partials.partial(PRIMITIVES[name], index, NOWHERE)])
        bodies = {function: self.source.functions[function] for function in activity.inside}
        graph = {f: c.mentions(body) for f, body in bodies.items()}
        defers = [f for f in bodies if any(b.operator == c.Prim("#defer") for b in differentiated(bodies[f]))]
        self.active = reaching(
            [*defers, *[f for f in bodies if any(map(self.has_adjoint, c.variables(bodies[f])))]], graph
        )
        self.cyclic = {f for group in components(graph) if is_cyclic(group, graph) for f in group}
        jumps = {f: [function for function, _ in c.tail_calls(body)] for f, body in bodies.items()}
        self.circles = {f: group for group in components(jumps) if is_cyclic(group, jumps) for f in group}
        self.pending: list[tuple[Function, bool]] = []
        self.version = cache(self._version)

    def run(self) -> Program:
        main, functions = self.block(self.source.main), {}
        for function, with_back in self.pending:
            body, self.origin, self.adjoints = self.source.functions[function], function.origin, {}
            rewritten = self.with_back(function, body) if with_back else self.block(body)
            functions[self.version(function, with_back)] = rewritten
        return c.prune(Program(self.layout.variants, functions, main))

    def has_adjoint(self, variable: Var) -> bool:
        return self.width(variable) > 0 or self.layout.is_shadowed(self.flow.shape(variable))

    def signature(self, function: Function, body: Block) -> Function:
        types, result = tuple(map(self.type_of, body.parameters)), self.layout.type(self.flow.result(function))
        return Function(function.name, types, result, function.span, function.origin)

    def binding(self, binding: Binding) -> Atom:
        operator, target = binding.operator, binding.target
        self.later(lambda: self.take(target), self.width(target))  # What no step takes is the adjoint of a constant.
        match operator:
            case c.Prim(name) if name[0] == "#":
                return self.marker(name, binding)
            case c.Prim(name) if PRIMITIVES[name].partials and self.steps is not None and self.width(target):
                return self.arithmetic(name, binding)
            case c.Call(function) if self.steps is not None and function in self.active:
                return self.call_with_back(function, binding)
            case c.Call(function) | c.Closure(function) if function in self.source.functions:
                operator = type(operator)(self.version(function, False))
                return self.emit(operator, self.arguments(binding), self.type_of(target), name=target.name)
            case c.If() | c.Match():
                return self.choose(binding)
            case c.For() | c.Generate():
                return self.loop(binding)
        return super().binding(binding)

    def marker(self, name: str, binding: Binding) -> Atom:
        def plainly() -> Atom:
            steps, self.steps = self.steps, None
            result, self.steps = self.named(binding.target.name, lambda: self.body(binding.blocks[0])), steps
            return result

        match name, binding.arguments:
            case "#plain", _:
                return plainly()
            case "#defer", _:
                self.later(plainly)
            case "#run", _:
                scope = self.scope(lambda: self.body(binding.blocks[0]), (), NOTHING, 0, None)
                self.bindings += scope.forward.bindings
                self.pass_on(scope.leaves, self.replay(scope, ()))
                return scope.forward.result
            case "#seed", (atom, amount):
                self.seed(atom, self.atom(amount))
            case "#adjoint", (atom,):
                return self.adjoint(atom)
            case "#track" | "#primal", (atom,):
                return self.atom(atom)
        return NOTHING

    def arithmetic(self, name: str, binding: Binding) -> Atom:
        def back() -> None:
            for amount in filter(None, self.take(binding.target)):
                for operand, slope in slopes:
                    self.give(operand, [self.scale(slope, amount, operand)])

        y, start, slopes = super().binding(binding), len(self.bindings), []
        for index, operand in enumerate(binding.arguments):
            if self.width(operand):
                slopes.append((operand, self.inline_here(self.slope(name, index), [*self.arguments(binding), y])))
        for slope in self.bindings[start:]:
            self.having(Role.OPTIONAL, slope.target)
        self.later(back)
        return y

    def scale(self, slope: Atom, amount: Atom, operand: Atom) -> Atom:
        name = f"d_{operand.name}" if isinstance(operand, Var) and operand.name else ""
        if isinstance(slope, Const) and slope.value in (1.0, -1.0):
            return amount if slope.value == 1.0 else self.prim("~-.", amount)
        return self.emit(c.Prim("times"), [slope, amount], FLOAT, name="" if (operand, 0) in self.adjoints else name)

    # ---- Scopes ----

    def scope(
        self, body: Build, parameters: Sequence[Var], result: Atom, width: int, given: Collection[Var] | None
    ) -> Scope:
        """Both passes of `body`, which gives the new form of `result`. `width` is that of its adjoint."""
        outer, self.steps = self.steps, []
        forward = Builder.build(self, body, parameters)
        seeds = [Var("d_y", FLOAT) for _ in range(width)]
        scope, self.steps = self.close(forward, seeds, lambda: self.give(result, seeds), given), outer
        return scope

    def close(
        self, forward: Block, seeds: Sequence[Var], start: Callable[[], None], given: Collection[Var] | None
    ) -> Scope:
        def backward() -> Atom:
            start()
            for self.span, step in reversed(steps or ()):
                step()
            return self.emit(c.MakeTuple(), self.adjoints.values(), UNIT)  # Only to mark these as used.

        steps, outer, self.steps, self.adjoints = self.steps, self.adjoints, None, {}
        block, saved = self.residuals.complete(forward, self.build(backward, seeds), given)
        leaves, self.steps, self.adjoints = list(self.adjoints), steps, outer
        reversal = Block((*saved, *(given or ()), *seeds), block.bindings[:-1], NOTHING)
        return Scope(forward, saved, reversal, leaves, block.bindings[-1].arguments)

    def replay(self, scope: Scope, arguments: Sequence[Atom]) -> list[Atom]:
        """Emit a scope's backward pass, given its saved values, its parameters and the adjoint of its result."""
        copier = Rewriter()
        copier.bindings = self.bindings
        copier.inline(scope.backward, arguments)
        return [copier.atom(output) for output in scope.outputs]

    def pass_on(self, leaves: Sequence[Leaf], amounts: Amounts) -> None:
        for (variable, k), amount in zip(leaves, amounts, strict=True):
            self.give(variable, [amount], k)

    def resume(self, scope: Scope, finish: Build, parameters: Sequence[Var] = ()) -> Block:
        """A scope's forward pass, and then `finish`."""

        def body() -> Atom:
            self.bindings += scope.forward.bindings
            return finish()

        return self.build(body, parameters)

    def blank(self, type_: Type) -> Build | None:
        """A way to make some value of a type, to stand where a saved one is not yet or never will be."""
        parts, variant = [self.blank(part) for part in type_.arguments], self.layout.variants.get(type_.name)
        bare = [tag for tag, each in enumerate(variant.constructors) if not each.fields] if variant else []
        if type_.name == "array" or bare:
            return lambda: self.emit(c.Construct(bare[0]) if bare else c.MakeArray(), (), type_)
        if type_.name in ("*", "ref") and all(parts):
            make = self.pack if type_.name == "*" else lambda items: self.prim("ref", *items)
            return lambda: make([part() for part in parts if part])
        return (lambda: Const(_BLANKS[type_.name])) if type_.name in _BLANKS else None

    def slot(self, type_: Type) -> Type:
        return type_ if self.blank(type_) else Type("option", (type_,))

    def fill(self, slot: Type, value: Atom | None) -> Atom:
        if value is None:
            return (self.blank(slot) or (lambda: NOTHING))()
        return value if value.type == slot else self.construct(slot, 1, value)

    def open(self, held: Atom, type_: Type) -> Atom:
        if held.type == type_:
            return held
        return self.cases(
            held, self.layout.variants, lambda _, found: found[0] if found else self.fail(_UNSAVED, type_)
        )

    # ---- Branches ----

    def arm(self, case: Block, fields: Sequence[Var]) -> Atom:
        return self.body(self.enter_case(case, fields))

    def choose(self, binding: Binding) -> Atom:
        operator, target, (subject,) = binding.operator, binding.target, self.arguments(binding)
        fields = [self.case_fields(binding, case) for case in binding.blocks]
        cases = list(zip(binding.blocks, fields, strict=True))
        if self.steps is None:
            blocks = [self.build(partial(self.arm, case, own), own) for case, own in cases]
            return self.emit(operator, [subject], self.type_of(target), blocks, target.name)
        scopes = [
            self.scope(partial(self.arm, case, own), own, case.result, self.width(target), own) for case, own in cases
        ]
        # The arms share the slots in which they hand out what they save.
        slots: list[Type] = []
        positions: list[dict[int, Var]] = []
        for scope in scopes:
            positions.append({})
            for value in scope.saved:
                free = [i for i, slot in enumerate(slots) if slot == self.slot(value.type) and i not in positions[-1]]
                slots += [] if free else [self.slot(value.type)]
                positions[-1][free[0] if free else len(slots) - 1] = value

        def forward(scope: Scope, saves: dict[int, Var]) -> Block:
            def finish() -> Atom:
                return self.pack(
                    [scope.forward.result, *[self.fill(slot, saves.get(i)) for i, slot in enumerate(slots)]]
                )

            return self.resume(scope, finish, scope.forward.parameters)

        def backward(scope: Scope, saves: dict[int, Var], seeds: list[Atom]) -> Block:
            def body() -> Atom:
                values = [self.open(held[i], value.type) for i, value in saves.items()]
                found = dict(zip(scope.leaves, self.replay(scope, [*values, *own, *seeds]), strict=True))
                return self.pack([found.get(leaf, ZERO) for leaf in leaves])

            own = [Var(field.name, field.type) for field in scope.forward.parameters]
            return self.build(body, own)

        def back() -> None:
            seeds = [amount or ZERO for amount in self.take(target)]
            blocks = [backward(scope, saves, seeds) for scope, saves in zip(scopes, positions, strict=True)]
            self.pass_on(
                leaves, self.unpack(self.emit(operator, [subject], adjoint_type(len(leaves)), blocks), len(leaves))
            )

        blocks = [forward(scope, saves) for scope, saves in zip(scopes, positions, strict=True)]
        whole = self.emit(operator, [subject], blocks[0].result.type, blocks, "" if slots else target.name)
        result, *held = (
            [self.field(whole, i, "" if i else target.name) for i in range(len(slots) + 1)] if slots else [whole]
        )
        leaves = list({leaf: None for scope in scopes for leaf in scope.leaves})
        self.later(back, leaves or any(scope.backward.bindings for scope in scopes))
        return result

    # ---- Loops ----

    def loop(self, binding: Binding) -> Atom:
        (body,), target, arguments = binding.blocks, binding.target, self.arguments(binding)
        index, *states = parameters = [self.fresh(parameter) for parameter in body.parameters]
        generates, shape = binding.operator == c.Generate(), self.flow.shape(target)
        shadowed, step = generates and self.layout.is_shadowed(shape), getattr(binding.operator, "step", 1)
        first, last = (
            (Const(0), self.having(Role.OPTIONAL, self.prim("-", arguments[0], Const(1))))
            if generates
            else arguments[:2]
        )
        low, high = (first, last) if step > 0 else (last, first)

        def turn() -> Atom:
            result = self.body(body)
            return self.box(body.result, shape.item()) if generates and not shadowed else result

        def position(i: Atom) -> Atom:
            return i if isinstance(low, Const) and low.value == 0 else self.prim("-", i, low)

        def finish() -> Atom:
            for tape, value in tapes:
                self.prim(".()<-", tape, position(index), self.fill(tape.type.arguments[0], value))
            return scope.forward.result

        def again() -> list[Atom]:
            self.bindings += scope.forward.bindings
            return self.unpack(finish(), len(states))

        def back() -> None:
            def turn_back() -> list[Atom]:
                values = [self.open(self.prim(".()", tape, position(i)), value.type) for tape, value in tapes]
                amounts = self.peek((shadow, i)) if shadowed else [varying.get(k, d) for k, d in enumerate(incoming)]
                found = dict(zip(scope.leaves, self.replay(scope, [*values, i, *amounts]), strict=True))
                added = [self.prim("+.", total, found[leaf]) for leaf, total in sums.items()]
                return [*[found.get(carried[k], ZERO) for k in varying], *added]

            i, incoming = Var(index.name, INT), [amount or ZERO for amount in self.take(target)]
            outputs, seeds = dict(zip(scope.leaves, scope.outputs, strict=True)), scope.backward.parameters[-width:]
            varying = {k: _sum(leaf) for k, leaf in enumerate(carried) if outputs.get(leaf) is not seeds[k]}
            sums = {leaf: _sum(leaf) for leaf in scope.leaves if leaf[0] not in body.parameters}
            initial = {v: incoming[k] for k, v in varying.items()} | {
                v: self.adjoints.pop(leaf, ZERO) for leaf, v in sums.items()
            }
            final = self.fold(-step, last, first, i, initial, turn_back) if initial or scope.backward.bindings else []
            self.pass_on(list(sums), final[len(varying) :])
            amounts = [dict(zip(varying, final, strict=False)).get(k, d) for k, d in enumerate(incoming)]
            self.share(binding.arguments[2:], [self.width(state) for state in body.parameters[1:]], amounts)

        carried = [(state, k) for state in body.parameters[1:] for k in range(self.width(state))]
        width = self.layout.width(shape.item()) if shadowed else len(carried)
        if self.steps is None:
            scope = Scope(self.build(turn, parameters), [], Block((), (), NOTHING), [], ())
        else:
            scope = self.scope(turn, parameters, body.result if width else NOTHING, width, [index])
        if scope.saved:
            turns = self.prim("+", self.prim("-", high, low), Const(1))
            count = arguments[0] if generates else self.prim("max", Const(0), turns)
        tapes = [(self.tape(value, count), value) for value in scope.saved]
        self.later(back, scope.leaves or scope.backward.bindings)
        if not generates:
            return self.pack(
                self.fold(step, first, last, index, dict(zip(states, arguments[2:], strict=True)), again), target.name
            )
        block = self.resume(scope, finish, parameters)
        values = self.stable(
            target, self.emit(c.Generate(), arguments, array_of(block.result.type), [block], target.name)
        )
        shadow = self.shadow(target, arguments[0]) if shadowed else NOTHING
        return self.pack([values, shadow]) if shadowed else values

    def tape(self, value: Var, count: Atom) -> Atom:
        slot = self.slot(value.type)
        return self.emit(
            c.Prim("Array.make"), [count, self.fill(slot, None)], array_of(slot), name=f"{value.name}_tape".lstrip("_")
        )

    # ---- Functions ----

    def widths(self, function: Function) -> list[int]:
        return [self.width(parameter) for parameter in self.source.functions[function].parameters]

    def answer(self, function: Function) -> int:
        """The width of what a backpropagator gives. Those of a circle all give the same, with zeros to spare."""
        return max(sum(self.widths(member)) for member in self.circles.get(function, [function]))

    def back_type(self, width: int, function: Function) -> Type:
        return arrow([adjoint_type(width)], adjoint_type(self.answer(function)))

    def _version(self, function: Function, with_back: bool) -> Function:
        self.pending.append((function, with_back))
        plain = self.signature(function, self.source.functions[function])
        if not with_back:
            return plain
        earlier = [self.back_type(sum(self.widths(function)), function)] if function in self.circles else []
        result = tuple_of([plain.result, self.back_type(self.layout.width(self.flow.result(function)), function)])
        return Function(f"{plain.name}_forward", (*plain.parameters, *earlier), result, plain.span, plain.origin)

    def backpropagator(self, name: str, width: int, body: Callable[[list[Atom]], Atom]) -> Atom:
        seed = Var("d_y" if width else "", adjoint_type(width))
        block = self.build(lambda: body(self.unpack(seed, width)), [seed])
        function = Function(name, (seed.type,), block.result.type, self.span, self.origin)
        self.define(function, block)
        return self.closure(function)

    def call_with_back(self, function: Function, binding: Binding) -> Atom:
        def back() -> None:
            seed = self.pack([amount or ZERO for amount in self.take(binding.target)])
            amounts = self.emit(c.Apply(), [backpropagator, seed], adjoint_type(answer))
            self.share(binding.arguments, widths, self.unpack(amounts, answer))

        arguments, widths, answer = self.arguments(binding), self.widths(function), self.answer(function)
        if function in self.circles:
            spare = [ZERO] * (answer - sum(widths))
            arguments.append(
                self.backpropagator(f"{function.name}_start", sum(widths), lambda d: self.pack([*d, *spare]))
            )
        both = self.call(self.version(function, True), *arguments)
        result, backpropagator = self.field(both, 0, binding.target.name), self.field(both, 1, f"{function.name}_back")
        self.later(back)
        return result

    def with_back(self, function: Function, body: Block) -> Block:
        """A recursive function makes a backpropagator for each way out, which holds only what that way needs."""

        def finish(path: list[Binding], values: Sequence[Atom], results: Sequence[Atom], widths: list[int]) -> Atom:
            def back(amounts: list[Atom]) -> Atom:
                found = dict(zip(scope.leaves, self.replay(scope, amounts), strict=True))
                own = self.pack([found.get((p, k), ZERO) for p in body.parameters for k in range(self.width(p))])
                return self.emit(c.Apply(), [*earlier, own], earlier[0].type.arguments[1]) if earlier else own

            kept = Binding(Var("", UNIT), c.MakeTuple(), tuple(values), (), self.span)
            seeds = [Var("d_y", FLOAT) for _ in range(sum(widths))]
            forward = Block((), (*path, *self.bindings, kept), NOTHING)
            scope = self.close(forward, seeds, lambda: self.share(results, widths, seeds), None)
            return self.backpropagator(f"{function.name}_back", len(seeds), back)

        def way(block: Block, path: list[Binding]) -> Atom:
            tail = block.tail if function in self.cyclic else None
            jumps = (
                tail and isinstance(tail.operator, c.Call) and tail.operator.function in self.circles.get(function, ())
            )
            if not tail or not (jumps or isinstance(tail.operator, c.If | c.Match)):
                result, width = self.body(block), self.layout.width(self.flow.result(function))
                return self.pack([result, finish(path, [result], [block.result], [width])])
            self.body(Block((), block.bindings[:-1], NOTHING))
            self.span, arguments = tail.span, self.arguments(tail)
            if isinstance(tail.operator, c.Call):
                back = finish(path, arguments, tail.arguments, self.widths(tail.operator.function))
                return self.call(self.version(tail.operator.function, True), *arguments, back)
            path, steps, blocks = [*path, *self.bindings], self.steps or [], []
            for case in tail.blocks:
                self.steps, fields = list(steps), self.case_fields(tail, case)
                blocks.append(self.build(lambda: way(self.enter_case(case, fields), path), fields))  # noqa: B023
            return self.emit(tail.operator, arguments, blocks[0].result.type, blocks)

        parameters = [self.fresh(parameter) for parameter in body.parameters]
        earlier = [Var("earlier", type_) for type_ in self.version(function, True).parameters[len(parameters) :]]
        self.steps, self.span = [], function.span
        block, self.steps = self.build(lambda: way(body, []), [*parameters, *earlier]), None
        return block


_BLANKS: dict[str, c.Scalar] = {"int": 0, "float": 0.0, "bool": False, "string": "", "unit": None}
_UNSAVED = "the forward pass has not saved this"


def _sum(leaf: Leaf) -> Var:
    return Var(f"d_{leaf[0].name}" if leaf[0].name else "d", FLOAT)
