"""Closures as models: a function in the input of a derivative, of `flatten` or of `unflatten` becomes data.

Needs explicit captures. Lifts all functions, and defunctionalizes the sets that reach such an input. What is left is a
derivative or a `flatten` of ordinary data.

    let affine w b x = w * x + b                 type affine_model = Affine of float * float
    grad loss (affine 2.0 1.0)        becomes    grad loss (Affine (2.0, 1.0))

A function that uses top-level values keeps them out of the model: its constructor holds its code as a closure.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from attrs import evolve

from nablam.lang import core as c
from nablam.lang import messages
from nablam.lang.core import Atom, Binding, Block, Function, Program, Var
from nablam.lang.diagnostics import Error
from nablam.lang.graphs import reachable
from nablam.lang.models import INPUTS, input_of
from nablam.lang.names import Names
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import (
    EXN,
    FLOAT,
    Constructor,
    Type,
    Variant,
    Variants,
    array_of,
    arrow,
    holding,
    tuple_of,
    uncurry,
)
from nablam.passes.analysis.closures import ClosureMaker
from nablam.passes.analysis.flow import PARAMETER, RESULT, Flow, Lambda, Shape, arrows
from nablam.passes.analysis.naming import constructor_name, set_name
from nablam.passes.analysis.retype import Retyper, renamed_type
from nablam.passes.lift import lift_counting_captures
from nablam.passes.lower.link import Linker


def models_to_data(program: Program) -> Program:
    program, hidden = lift_counting_captures(program)
    flow = Flow(program)
    flow.join(EXN)  # Until the pass `exceptions` they have one type, also if some of them carry models.
    converter = _Converter(flow, hidden)
    converted = converter.program(program)
    converted = evolve(converted, functions=converter.applies | converted.functions)
    if (exn := converter.types.type(flow.jumping(EXN))) != EXN:
        converted = renamed_type(converted, exn.name, EXN.name)
    return _Finisher(converted.variants).run(converted)


class _Converter(ClosureMaker):
    """`hidden` says how many of a function's first parameters are top-level values. `models` has the chosen sets."""

    def __init__(self, flow: Flow, hidden: Mapping[Function, int]) -> None:
        def contents(shape: Shape) -> Iterable[Shape]:
            if shape.type.name != "->":
                return shape.successors()
            return [part for f, given in shape.lambdas for part in flow.parameters(f)[hidden.get(f, 0) : given]]

        inputs = [flow.shape(input_of(binding)) for binding in c.applications(INPUTS, *flow.program.bodies)]
        self.models = dict.fromkeys(shape for shape in reachable(inputs, contents) if shape.type.name == "->")
        super().__init__(Retyper(flow, flow.around(self.models).__contains__, self.model_type, flow.program.variants))
        self.hidden = hidden
        self.apply_of: dict[Shape, Function] = {}
        self.applies: dict[Function, Block] = {}

    def model_type(self, shape: Shape) -> Type | None:
        return Type(set_name(shape, self.types.names, "model")) if shape in self.models else None

    def program(self, program: Program) -> Program:
        converted = super().program(program)
        for shape in self.models:
            names = Names()
            constructors = [
                Constructor(
                    names.fresh(constructor_name(re.sub(r"_fun(_\d+)?$", "", f.name))),
                    tuple([v.type for v in self.fields(f, given)]),
                    f.span,
                )
                for f, given in shape.lambdas
            ]
            self.types.variants[self.types.type(shape).name] = Variant(tuple(constructors or [Constructor("Never")]))
            self.applies[self.apply_function(shape)] = self.dispatch(shape)
        return converted

    def fields(self, function: Function, given: int) -> list[Var]:
        """The code, if it holds top-level values, and then the arguments."""
        own, hidden = self.functions[function], self.hidden.get(function, 0)
        names = [parameter.name for parameter in self.flow.bodies[function].parameters]
        arguments = [Var(*pair) for pair in zip(names[hidden:given], own.parameters[hidden:], strict=False)]
        return [Var("code", arrow(own.parameters[hidden:], own.result)), *arguments] if hidden else arguments

    def apply_function(self, shape: Shape) -> Function:
        if shape not in self.apply_of:
            own, parameter, result = map(self.types.type, (shape, shape.item(PARAMETER), shape.item(RESULT)))
            span, origin = next(((f.span, f.origin) for f, _ in shape.lambdas), (self.span, ""))
            self.apply_of[shape] = Function(f"apply_{own.name}", (own, parameter), result, span, origin)
        return self.apply_of[shape]

    def dispatch(self, shape: Shape) -> Block:
        self.enclosing = function = self.apply_function(shape)
        self.span, model, x = function.span, Var("model", function.parameters[0]), Var("x", function.parameters[1])

        def case(closure: Lambda) -> Block:
            fields = self.fields(*closure)
            return self.build(lambda: self.fed(closure[0], [*fields, x], shape.item(RESULT)), fields)

        def match() -> Atom:
            if not (cases := [case(closure) for closure in shape.lambdas]):
                return self.fail(messages.UNREACHABLE, function.result)
            return self.emit(c.Match(tuple(range(len(cases)))), [model], function.result, cases)

        return self.build(match, [model, x])

    def fed(self, function: Function, fields: Sequence[Atom], shape: Shape) -> Atom:
        """What comes of a function that has been given these fields, as a value of this shape."""
        hidden = self.hidden.get(function, 0)
        given = hidden + len(fields) - bool(hidden)
        later = arrows(shape)[: len(function.parameters) - given]
        if later and shape in self.models:
            return self.construct(self.types.type(shape), [*shape.lambdas].index((function, given)), *fields)
        if any(each in self.models for each in later):
            x = Var("x", self.types.type(shape.item(PARAMETER)))
            return self.local("adapter", [x], lambda: self.fed(function, [*fields, x], shape.item(RESULT)))
        if hidden:
            return self.apply(*fields) if len(fields) > 1 else fields[0]
        return (self.closure if later else self.call)(self.functions[function], *fields)

    def applied(self, shape: Shape, function: Atom, arguments: Sequence[Atom]) -> Atom:
        for count, own in enumerate(arrows(shape)[: len(arguments)]):
            if own in self.models:
                model = self.apply(function, *arguments[:count]) if count else function
                result = self.call(self.apply_function(own), model, arguments[count])
                return self.applied(own.item(RESULT), result, arguments[count + 1 :])
        return self.apply(function, *arguments) if arguments else function

    def binding(self, binding: Binding) -> Atom:
        return self.named(binding.target.name, lambda: self.operation(binding))

    def operation(self, binding: Binding) -> Atom:
        arguments, own = self.arguments(binding), self.flow.shape(binding.target)
        match binding.operator:
            case c.Closure(function) if any(shape in self.models for shape in arrows(own)):
                if hidden := self.hidden.get(function, 0):
                    arguments[:hidden] = [self.closure(self.functions[function], *arguments[:hidden])]
                return self.fed(function, arguments, own)
            case c.Apply():
                return self.applied(self.flow.shape(binding.arguments[0]), arguments[0], arguments[1:])
            case c.Prim("shift") if self.flow.shape(binding.arguments[0]).item(PARAMETER) in self.models:
                raise Error("type", messages.NO_MODEL, binding.span)
            case c.Prim(name) if "(" in PRIMITIVES[name].signature:
                operands = map(self.operand, binding.arguments, uncurry(PRIMITIVES[name].type)[0])
                return self.emit(binding.operator, operands, self.type_of(binding.target))
        return super().binding(binding)

    def operand(self, argument: Atom, pattern: Type) -> Atom:
        """A function that a primitive runs must be one again."""
        sets = arrows(self.flow.shape(argument))[: len(uncurry(pattern)[0])]
        if not any(shape in self.models for shape in sets):
            return self.atom(argument)
        return self.wrapped("applied", sets, partial(self.applied, sets[0], self.atom(argument)))


class _Finisher(Rewriter):
    """Puts in the code of `models.nab`. In that, a function is only the code of a model, and has no floats."""

    def __init__(self, variants: Variants) -> None:
        super().__init__()
        self.is_more_than_data = holding(variants, "->", "ref", "_tape")
        self.variants = {name: variant.map_fields(self.type) for name, variant in variants.items()}
        self.linker = Linker(self.variants, Path(__file__).with_name("models.nab"))

    def run(self, program: Program) -> Program:
        return self.program(self.linker.link(evolve(self.program(program), variants=self.variants)))

    def type(self, type_: Type) -> Type:
        """A tape for such a model is one for its floats, with its shape."""
        name, arguments = type_.name, tuple([self.type(argument) for argument in type_.arguments])
        if name == "_tape" and self.is_more_than_data(arguments[1]):
            return tuple_of([Type(name, (arguments[0], array_of(FLOAT))), arguments[1]])
        return Type(name, arguments)

    def binding(self, binding: Binding) -> Atom:
        arguments, target = self.arguments(binding), binding.target
        match binding.operator:
            case c.Prim("flatten" | "unflatten") if arguments[0].type.name in ("ref", "_tape"):
                return self.emit(c.Prim("_fatal"), [c.Const(messages.NO_MODEL)], self.type_of(target))
            case c.Prim("flatten" | "unflatten" as name) if arguments[0].type.name == "->":
                return arguments[0] if name == "unflatten" else self.emit(c.MakeArray(), (), target.type)
            case c.Prim("flatten" | "unflatten" as name):
                types = [arguments[0].type]
            case c.Prim("_backward" as name) if arguments[0].type.name == "*":
                types = [self.type_of(target), arguments[1].type]
            case c.Prim(name) if name in INPUTS and self.is_more_than_data(input_of(binding).type):
                types = [*arguments[0].type.arguments]
            case _:
                return super().binding(binding)
        function = self.linker.function(f"{name.lstrip('_')}_model", self.span, *types, copy=binding)
        return self.named(target.name, lambda: self.inline_here(self.linker.functions[function], arguments))
