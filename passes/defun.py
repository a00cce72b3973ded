"""Defunctionalization, after Reynolds: closures become data.

Needs lifted functions. Leaves no function value, except as the operand of a derivative. Each set of lambdas that
can meet becomes a variant with a constructor for each, and each unknown call an `apply` that matches on it.

    let f = if c then scale a else shift b in f x

becomes

    type scale_closure = Scale of float | Shift of float
    let apply_scale_closure f x = match f with Scale a -> scale a x | Shift b -> shift b x
    let f = if c then Scale a else Shift b in apply_scale_closure f x

The sets come from the flow analysis, not from the types: two `float -> float` that never meet get two variants.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Program, Var
from nablam.lang.graphs import reaching
from nablam.lang.names import Names
from nablam.lang.primitives import BARRIERS, CONTROL, DERIVATIVES
from nablam.lang.types import Constructor, Type, Variant, holding, stem_of, uncurry
from nablam.passes.analysis.flow import PARAMETER, RESULT, Flow, Lambda, Shape
from nablam.passes.analysis.naming import constructor_name, set_name, stem
from nablam.passes.analysis.retype import Reshaper, Retyper


def defunctionalize(program: Program) -> Program:
    flow, has_function = Flow(program), cache(holding(program.variants, "->"))
    _close_recursive_sets(flow, has_function)
    return _Defunctionalizer(flow, has_function).run()


def _close_recursive_sets(flow: Flow, has_function: Callable[[Type], bool]) -> None:
    """Where a set has a lambda that captures a function of the set's own type, let the two sets be one.

    That gives the familiar `type fn = … | Compose of fn * fn` and not a ladder of types. A set of one is left
    alone, since it needs no dispatch, and so is a set that reaches a derivative, which might then reach itself.
    """
    sets = [flow.shape(b.target) for b in c.walk(*flow.program.bodies) if isinstance(b.operator, c.Closure)]
    pending = [(shape, [*shape.lambdas]) for shape in dict.fromkeys(sets) if len(shape.lambdas) > 1]
    derivatives = c.applications(DERIVATIVES, *flow.program.bodies) if pending else []
    differentiating = reaching(derivatives, flow.run_graph(BARRIERS | CONTROL)) if derivatives else set()
    for shape, newcomers in pending:
        captured = [p for f, given in newcomers for p in flow.parameters(f)[:given] if p.type == shape.type]
        others = [other for other in dict.fromkeys(captured) if other is not shape.root]
        parameters, result = uncurry(shape.type)
        if not others or any(map(has_function, [*parameters, result])):
            continue
        joining = [member for other in others for member in other.lambdas]
        if not any(f in differentiating for f, _ in (*newcomers, *joining)):
            for other in others:
                shape.unify(other)
            pending.append((shape, joining))


class _Apply(NamedTuple):
    """The function that applies a member of a set to some arguments, with the cases that it has so far."""

    function: Function
    shape: Shape
    parameters: list[Var]
    cases: list[Block]


class _Defunctionalizer(Reshaper):
    def __init__(self, flow: Flow, has_function: Callable[[Type], bool]) -> None:
        super().__init__(Retyper(flow, lambda shape: has_function(shape.type), self.set_type, flow.program.variants))
        self.tags: dict[Shape, dict[Lambda, int]] = {}  # The closures of each set that the program really makes.
        self.applies: dict[tuple[Shape, int], _Apply] = {}

    def run(self) -> Program:
        rewritten = self.program(self.flow.program)
        # A case of one `apply` can make a partial application, which is a new case for another.
        while unfinished := [
            apply for apply in self.applies.values() if len(apply.cases) < len(self.tags[apply.shape])
        ]:
            for apply in unfinished:
                apply.cases.extend(
                    [self.case(apply, each) for each in list(self.tags[apply.shape])[len(apply.cases) :]]
                )
        functions = rewritten.functions | {apply.function: self.dispatch(apply) for apply in self.applies.values()}
        declared: set[Shape] = set()
        while undeclared := [shape for shape in self.tags if shape not in declared]:
            for shape in undeclared:
                constructors = [self.constructor(closure) for closure in self.tags[shape]] or [Constructor("Never")]
                self.types.variants[self.types.type(shape).name] = Variant(tuple(constructors))
            declared.update(undeclared)
        return c.prune(Program(self.types.variants, functions, rewritten.main))

    def set_type(self, shape: Shape) -> Type | None:
        if shape.type.name != "->":
            return None
        self.tags[shape] = {}
        return Type(set_name(shape, self.types.names))

    def constructor(self, closure: Lambda) -> Constructor:
        """Its labels are the names of its captures."""
        function, given = closure
        captures = self.flow.bodies[function].parameters[:given]
        names = Names()
        labels = tuple([names.fresh(capture.name or stem_of(capture.type)) for capture in captures])
        fields = self.functions[function].parameters[:given]
        return Constructor(constructor_name(function.name), fields, function.span, labels)

    def binding(self, binding: Binding) -> Atom:
        target = binding.target
        match binding.operator:
            case c.Closure(function):
                return self.make(self.flow.shape(target), function, self.arguments(binding), target.name)
            case c.Apply():
                apply = self.apply(self.flow.shape(binding.arguments[0]), len(binding.arguments) - 1)
                return self.call(apply, *self.arguments(binding), name=target.name)
            case c.Prim(name) if name in BARRIERS:
                operands = [self.operand(argument) for argument in binding.arguments]
                return self.emit(binding.operator, operands, target.type, name=target.name)
        return super().binding(binding)

    def operand(self, argument: Atom) -> Atom:
        """A derivative still takes a function: the `apply` of its set, applied to the data."""
        if argument.type.name != "->":
            return self.atom(argument)
        return self.closure(self.apply(self.flow.shape(argument), len(uncurry(argument.type)[0])), self.atom(argument))

    def make(self, shape: Shape, function: Function, captures: Sequence[Atom], name: str = "") -> Atom:
        type_, tags = self.types.type(shape), self.tags[shape]
        return self.emit(c.Construct(tags.setdefault((function, len(captures)), len(tags))), captures, type_, name=name)

    def apply(self, shape: Shape, count: int) -> Function:
        if (shape, count) not in self.applies:
            first = next(iter(shape.lambdas), None)
            names = [p.name for p in self.flow.bodies[first[0]].parameters[first[1] :]] if first else []
            parameters, rest = [Var("f", self.types.type(shape))], shape
            for name in [*names, *["x"] * count][:count]:
                parameters.append(Var(name, self.types.type(rest.item(PARAMETER))))
                rest = rest.item(RESULT)
            types = tuple([parameter.type for parameter in parameters])
            span, origin = (first[0].span, first[0].origin) if first else (self.span, "")
            name = f"apply_{stem(first[0].name) if first and len(shape.lambdas) == 1 else types[0].name}"
            function = Function(name, types, self.types.type(rest), span, origin)
            self.applies[shape, count] = _Apply(function, shape, parameters, [])
        return self.applies[shape, count].function

    def case(self, apply: _Apply, closure: Lambda) -> Block:
        """Too few arguments make another closure, and too many go on to the function that comes back."""
        function, given = closure
        callee, arity = self.functions[function], len(function.parameters)
        names = [parameter.name for parameter in self.flow.bodies[function].parameters]
        captures = [Var(name, type_) for name, type_ in zip(names[:given], callee.parameters, strict=False)]
        arguments = [*captures, *apply.parameters[1:]]

        def build() -> Atom:
            self.span = function.span
            if len(arguments) < arity:
                rest = apply.shape
                for _ in apply.parameters[1:]:
                    rest = rest.item(RESULT)
                return self.make(rest, function, arguments)
            result, more = self.call(callee, *arguments[:arity]), arguments[arity:]
            return self.call(self.apply(self.flow.result(function), len(more)), result, *more) if more else result

        return self.build(build, captures)

    def dispatch(self, apply: _Apply) -> Block:
        self.span, result = apply.function.span, apply.function.result
        if not apply.cases:
            return self.build(lambda: self.fail("no function can reach this call", result), apply.parameters)
        match = c.Match(tuple(range(len(apply.cases))))
        return self.build(lambda: self.emit(match, apply.parameters[:1], result, apply.cases), apply.parameters)
