"""Flow analysis: which values can meet, by unification. `retype` rewrites a program by its answer.

Every variable gets a *shape*, a graph that mirrors its type. Where a value moves, the two shapes become one. A
function's shape lists the lambdas that flow into it. Floats are the exception: a float is copied, so it flows one
way, along an edge. A shape's parts are made when first needed, so a large type costs only what the program uses.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import assert_never

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Program, Var
from nablam.lang.effects import stores_in
from nablam.lang.graphs import reachable, reaching
from nablam.lang.primitives import PRIMITIVES, Primitive
from nablam.lang.types import BUILTIN_VARIANTS, CONS, EXN, FLOAT, SCALARS, Type, uncurry

Lambda = tuple[Function, int]  # A function, and how many of its arguments it already has.
PARAMETER, RESULT = 0, 1


class Shape:
    """A class of values that can meet. A part's key is its index, or in a variant its tag and index."""

    __slots__ = ("_parent", "lambdas", "parts", "type", "written")

    def __init__(self, type_: Type) -> None:
        self._parent: Shape | None = None
        self.type = type_
        self.parts: dict[Hashable, Shape] = {}
        self.lambdas: dict[Lambda, None] = {}
        self.written = False

    @property
    def root(self) -> "Shape":
        root = self
        while root._parent:
            root._parent = root._parent._parent or root._parent
            root = root._parent
        return root

    def part(self, key: Hashable, type_: Type) -> "Shape":
        root = self.root
        if key not in root.parts:
            root.parts[key] = root if type_ == root.type else Shape(type_)  # A list's tail has the list's shape.
        return root.parts[key].root

    def item(self, index: int = 0) -> "Shape":
        """What a ref, array, list or option holds, a component of a tuple, or a side of a function."""
        return self.part((CONS, 0) if self.type.name in BUILTIN_VARIANTS else index, self.type.arguments[index])

    def callees(self) -> list[Function]:
        """The functions that run when a member of this set gets one argument."""
        return [function for function, given in self.root.lambdas if given == len(function.parameters) - 1]

    def successors(self) -> Iterator["Shape"]:
        return (part.root for part in self.root.parts.values())

    def unify(self, other: "Shape") -> None:
        pending = [(self, other)]
        while pending:
            kept, merged = (shape.root for shape in pending.pop())
            if kept is merged:
                continue
            if len(kept.parts) + len(kept.lambdas) < len(merged.parts) + len(merged.lambdas):
                kept, merged = merged, kept
            merged._parent = kept
            kept.lambdas |= merged.lambdas
            kept.written |= merged.written
            pending += [(kept.parts.setdefault(key, part), part) for key, part in merged.parts.items()]


def within(shapes: Iterable[Shape]) -> dict[Shape, None]:
    """The shapes, and all that are inside them."""
    return reachable(shapes, Shape.successors)


def arrows(shape: Shape) -> list[Shape]:
    """The set of a function value, of its result if that is a function, and so on."""
    shapes = [shape]
    while shapes[-1].type.name == "->":
        shapes.append(shapes[-1].item(RESULT))
    return shapes[:-1]


class Flow:
    """The shapes of a program.

    `ports` has the shape that each argument of a binding flows into, and `exits` the same for a block's result.
    `edges` has the one-way flows of floats, by the top-level function that makes them.
    """

    def __init__(self, program: Program, primitives: Mapping[str, Primitive] = PRIMITIVES) -> None:
        self.program, self.primitives = program, primitives
        self.bodies = c.all_functions(program)
        self.ports: dict[Binding, list[Shape]] = {}
        self.exits: dict[Block, Shape] = {}
        self.edges: dict[Function | None, list[tuple[Shape, Shape]]] = defaultdict(list)
        self._shapes: dict[Var, Shape] = {}
        self._results = {function: Shape(function.result) for function in self.bodies}
        self._inert = {type_.name: Shape(type_) for type_ in SCALARS - {FLOAT}}  # A wide tuple is slow to hash.
        self._jumping: dict[Type, Shape] = {}
        self._owner: Function | None = None
        self._block(program.main, Shape(program.main.result.type))
        for self._owner, body in program.functions.items():
            self._block(body, self._results[self._owner])

    def shape(self, atom: Atom) -> Shape:
        if atom.type.name in self._inert or isinstance(atom, c.Const):
            return self._inert.get(atom.type.name) or Shape(FLOAT)
        if atom not in self._shapes:
            self._shapes[atom] = Shape(atom.type)
        return self._shapes[atom].root

    @cached_property
    def parts(self) -> dict[Shape, list[Shape]]:
        """Every shape of the program, with those directly inside it."""
        ports = [port for ports in self.ports.values() for port in ports]
        shapes = within([shape.root for shape in (*self._shapes.values(), *self._results.values(), *ports)])
        return {shape: list(shape.successors()) for shape in shapes}

    def around(self, shapes: Iterable[Shape]) -> dict[Shape, None]:
        """The shapes, and all that have one of them inside."""
        return reaching(shapes, self.parts)

    def result(self, function: Function) -> Shape:
        return self._results[function].root

    def jumping(self, type_: Type) -> Shape:
        """The values that go from a `raise` to a handler or from a `shift` to a `reset`. Those of one type can meet."""
        return self._jumping.setdefault(type_, Shape(type_)).root

    def join(self, type_: Type) -> None:
        """Let all values of this type meet."""
        for shape in [shape for shape in self.parts if shape.type == type_]:
            self.jumping(type_).unify(shape)
        del self.parts

    def parameters(self, function: Function) -> list[Shape]:
        return [self.shape(parameter) for parameter in self.bodies[function].parameters]

    def written_by(self, roots: Iterable[Function]) -> set[Shape]:
        """The cells that these functions, and those that they mention, write."""
        reached = reachable(roots, lambda function: c.mentions(self.bodies[function]))
        return {self.shape(b.arguments[0]) for b in stores_in(*[self.bodies[f] for f in reached])}

    def fields(self, shape: Shape, tag: int) -> list[Shape]:
        return [shape.part((tag, index), type_) for index, type_ in enumerate(self.program.fields(shape.type, tag))]

    def run_graph(self, primitives: Collection[str] = ()) -> dict[Hashable, list[Hashable]]:
        """`core.run_graph`, with unknown calls too, and with `primitives` taken to run the functions given to them.

        A call leads to its set and that to its members, or the graph would have an edge for each call and member.
        """
        graph = c.run_graph(self.program)
        for binding in c.walk(*self.program.bodies):
            if isinstance(binding.operator, c.Apply):
                graph[binding] += arrows(self.shape(binding.arguments[0]))[: len(binding.arguments) - 1]
        for binding in c.applications(primitives, *self.program.bodies):
            graph[binding] += [shape for argument in binding.arguments for shape in arrows(self.shape(argument))]
        for shape in [node for nodes in graph.values() for node in nodes if isinstance(node, Shape)]:
            if shape not in graph:
                graph[shape] = [*shape.callees()]
        return graph

    def _move(self, atom: Atom, port: Shape) -> None:
        if atom.type == FLOAT:
            self.edges[self._owner].append((self.shape(atom), port))
        elif atom.type.name not in self._inert:
            self.shape(atom).unify(port)

    def _same(self, variable: Var, shape: Shape) -> None:
        if variable.type.name not in self._inert:
            self._shapes.setdefault(variable, shape).unify(shape)

    def _block(self, block: Block, exit_: Shape) -> None:
        for binding in block.bindings:
            self.ports[binding] = ports = self._binding(binding)
            for argument, port in zip(binding.arguments, ports, strict=False):
                self._move(argument, port)
        self.exits[block] = exit_
        if block.tail and isinstance(block.tail.operator, c.Call | c.Apply | c.If | c.Match):
            self._same(block.tail.target, exit_)  # Nothing may come after a tail call, not even a conversion.
        else:
            self._move(block.result, exit_)

    def _binding(self, binding: Binding) -> list[Shape]:
        """Give the target and the blocks their shapes, and return the ports."""
        operator, arguments, target = binding.operator, binding.arguments, binding.target
        own = self.shape(target)
        match operator:
            case c.Prim(name):
                return self._primitive(binding, self.primitives[name])
            case c.MakeTuple():
                return [own.item(index) for index in range(len(arguments))]
            case c.MakeArray():
                return [own.item()] * len(arguments)
            case c.Construct(tag):
                return self.fields(own, tag)
            case c.Field(index):
                self._same(target, self.shape(arguments[0]).item(index))
            case c.Call(function):
                self._same(target, self.result(function))
                return self.parameters(function)
            case c.Closure(function):
                ports = self.parameters(function)
                for given in range(len(arguments), len(ports)):
                    own.root.lambdas[function, given] = None
                    own.item(PARAMETER).unify(ports[given])
                    own = own.item(RESULT)
                own.unify(self.result(function))
                return ports[: len(arguments)]
            case c.Apply():
                rest = self.shape(arguments[0])
                ports = [rest]
                for _ in arguments[1:]:
                    ports.append(rest.item(PARAMETER))
                    rest = rest.item(RESULT)
                self._same(target, rest)
                return ports
            case c.Define(functions):
                for function, body in zip(functions, binding.blocks, strict=True):
                    self._block(body, self.result(function))
            case c.Match(tags):
                for case_tag, block in zip(tags, binding.blocks, strict=True):
                    fields = [] if case_tag is None else self.fields(self.shape(arguments[0]), case_tag)
                    for parameter, field in zip(block.parameters, fields, strict=True):
                        self._same(parameter, field)
                    self._block(block, own)
            case c.Generate():
                self._block(binding.blocks[0], own.item())
            case c.Loop():
                states = binding.blocks[0].parameters[1:]
                for index, state in enumerate(states):
                    self._same(state, own.item(index) if len(states) > 1 else own)
                self._block(binding.blocks[0], own)
                return [self.shape(atom) for atom in (*arguments[:2], *states)]
            case c.While():
                for block in binding.blocks:
                    self._block(block, self.shape(block.result))
            case c.Region("#keep"):
                before, after = binding.blocks
                self._same(before.parameters[0], own.item(PARAMETER))
                self._block(before, self.shape(before.result))
                self._block(after, own.item(RESULT))
            case c.If() | c.Region():
                for block in binding.blocks:
                    self._block(block, own)
            case c.Try():
                body, returned, raised = binding.blocks
                self._block(body, self.shape(returned.parameters[0]))
                self._same(raised.parameters[0], self.jumping(EXN))
                self._block(returned, own)
                self._block(raised, own)
            case _:
                assert_never(operator)
        return []

    def _primitive(self, binding: Binding, row: Primitive) -> list[Shape]:
        """A value can only move from an argument to the result through a type variable that they share."""
        if row.partials:
            for argument in binding.arguments:
                self._move(argument, self.shape(binding.target))
        if not row.is_blind and (row.run or "(" not in row.signature):
            return []
        variables: dict[str, Shape] = {}

        def tie(pattern: Type, shape: Shape) -> None:
            if pattern.name in (EXN.name, "'r"):
                self.jumping(shape.type).unify(shape)
            elif pattern.is_variable:
                variables.setdefault(pattern.name, shape).unify(shape)
            for index, argument in enumerate(pattern.arguments):
                tie(argument, shape.item(index))

        parameters, result = uncurry(row.type)
        ports = [Shape(argument.type) for argument in binding.arguments]
        for parameter, port in zip(parameters, ports, strict=True):
            tie(parameter, port)
        tie(result, self.shape(binding.target))
        if row.writes:
            ports[0].root.written = True
        return ports
