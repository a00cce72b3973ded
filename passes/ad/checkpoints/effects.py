"""Effect analysis: whether running the function of a `checkpoint` a second time could be noticed.

A cell is *old* at a write if a checkpoint may have begun since the cell was made. Filling a new array is no obstacle,
wherever that array goes later. A write to an old cell is one, for every checkpoint that can reach a cell like it,
unless the cell is an `int ref` that the checkpoint can set back for its second run, as the state of `Random` is.
"""

from collections.abc import Collection, Hashable
from functools import cache
from typing import NamedTuple, assert_never

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Program
from nablam.lang.effects import allocates, reads, stores_in, writes
from nablam.lang.forms import operands
from nablam.lang.graphs import reachable, reaching
from nablam.lang.primitives import BARRIERS, CUSTOM, PRIMITIVES, Effect
from nablam.lang.types import INT, Type, holding, names_in, ref_of
from nablam.passes.ad.sites import function_of
from nablam.passes.analysis.flow import Flow, Shape, within

_OLD: Hashable = "old"


class Recomputation(NamedTuple):
    """How a checkpoint runs again. With an `obstacle`, it does not.

    `replays` says that int refs must be set back. `cyclic` has the types of the arrays in its result that may be inside
    themselves.
    """

    obstacle: str
    replays: bool = False
    cyclic: tuple[Type, ...] = ()


def recomputations(program: Program, roots: Collection[Function]) -> dict[Binding, Recomputation]:
    """For each checkpoint that `roots` reach."""
    region, closures = c.reached_from(program, roots), operands(program)
    sites = {b: function_of(closures[b.arguments[0]]) for b in c.applications(["checkpoint"], *region.values())}
    if not sites:
        return {}
    flow = Flow(program)
    late = _Ages(flow, region, sites.values()).late_writes()
    captured = within([shape for root in roots for shape in flow.parameters(root)])
    escaping = within([part for shape in flow.written_by(roots) & captured.keys() for part in shape.successors()])
    if any(binding.operator == c.Region("#keep") for binding in c.walk(*region.values())):
        # Any code may run before a backward pass that is kept.
        stores = {flow.shape(write.arguments[0]): write for write in stores_in(*program.bodies)}
        late |= {cell: write for cell, write in stores.items() if cell in captured}

    compared = {flow.shape(same.arguments[0]): same for same in c.applications(["=="], *program.bodies)}

    def decide(site: Binding, f: Function) -> Recomputation:
        for b in c.walk(*c.reached_from(program, [f]).values()):
            name = b.operator.name if isinstance(b.operator, c.Prim) else None
            if name and name not in BARRIERS and PRIMITIVES[name].effect is Effect.WORLD:
                return Recomputation(f"it does input or output at {b.span}")
        shared, names = within(flow.parameters(f)), names_in([f.result])
        in_cells = within([part for cell in shared if is_cell(cell.type) for part in cell.successors()])
        replayed = {cell for cell in shared if cell.type == ref_of(INT) and cell in late and cell not in in_cells}
        # The result is copied, which shows only if an array in it is one of those, or may be in it twice.
        result = within([flow.shape(site.target)])
        if same := next((compared[shape] for shape in result if shape in compared), None):
            return Recomputation(f"the `==` at {same.span} could tell its result from a copy")
        if names.count("array") > 1 or not program.variants.keys().isdisjoint(names):
            shared |= result
        if write := next((late[shape] for shape in shared if shape in late and shape not in replayed), None):
            return Recomputation(f"a cell that it shares is written at {write.span}")
        if any(shape.written and shape in shared and shape in escaping for shape in result):
            return Recomputation("its result may share an array that outlives the derivative call")
        cyclic = {shape.type: None for shape in result if shape.written and shape in within(shape.successors())}
        return Recomputation("", bool(replayed), tuple(cyclic))

    return {site: decide(site, f) for site, f in sites.items()}


def is_cell(type_: Type) -> bool:
    return type_.name in ("ref", "array")


class _Ages:
    """A graph of how cells move between variables. A shape in it stands for the contents of its cells."""

    def __init__(self, flow: Flow, region: dict[Function, Block], checkpointed: Collection[Function]) -> None:
        self.flow, self.has_cell = flow, cache(holding(flow.program.variants, "array", "ref"))
        self.checkpointing = reaching(c.applications(["checkpoint"], *region.values()), flow.run_graph(BARRIERS))
        # A rule runs in the backward pass, after every checkpoint of the forward pass.
        closures, customs = operands(flow.program), c.applications(CUSTOM, *region.values())
        late = [*checkpointed, *[function_of(closures[custom.arguments[1]]) for custom in customs]]
        self.moves: dict[Hashable, list[Hashable]] = {_OLD: [p for f in late for p in region[f].parameters]}
        self.writes: list[tuple[Hashable, Binding]] = []
        self.born: dict[Atom, int] = {}
        self.time = 0  # How many bindings that may begin a checkpoint have been passed.
        for function, body in region.items():
            self.block(body, function)

    def late_writes(self) -> dict[Shape, Binding]:
        old = reachable([_OLD], lambda node: self.moves.get(node, ()))
        return {self.flow.shape(write.arguments[0]): write for cell, write in self.writes if cell in old}

    def source(self, atom: Atom) -> Hashable:
        return None if not self.has_cell(atom.type) else _OLD if self.born[atom] < self.time else atom

    def move(self, sources: list[Hashable], *targets: Hashable) -> None:
        for source in sources:
            self.moves.setdefault(source, []).extend(targets)

    def block(self, block: Block, exit_: Hashable) -> None:
        self.born |= dict.fromkeys(block.parameters, self.time)
        for binding in block.bindings:
            self.binding(binding)
        self.move([self.source(block.result)], exit_)

    def binding(self, binding: Binding) -> None:
        target, sources = binding.target, [self.source(argument) for argument in binding.arguments]
        self.born[target], exit_ = self.time, self.flow.shape(target)
        self.time += binding in self.checkpointing
        match operator := binding.operator:
            case c.Call(function) | c.Closure(function):
                for source, parameter in zip(sources, self.flow.bodies[function].parameters, strict=False):
                    self.move([source], parameter)
                self.move([function], target)
            case c.Prim() if writes(operator):
                self.writes.append((sources[0], binding))
                self.move(sources[-1:], self.flow.shape(binding.arguments[0]))
            case c.Prim() if reads(operator):
                self.move([sources[0], self.flow.shape(binding.arguments[0])], target)
            case c.Prim() | c.MakeArray() | c.Generate() if allocates(operator):
                self.move(sources, exit_)
            case c.Match():
                self.move(sources, *[field for case in binding.blocks for field in case.parameters])
            case c.Loop():
                self.move([*sources[2:], target], target, *binding.blocks[0].parameters[1:])
            case c.Prim() | c.MakeTuple() | c.MakeArray() | c.Field() | c.Construct() | c.Apply() | c.Define():
                self.move(sources, target)
            case c.If() | c.While() | c.Generate() | c.Region():
                pass
            case c.Try():
                raise AssertionError("`ad` comes after `exceptions`")
            case _:
                assert_never(operator)
        for block in binding.blocks:
            self.block(block, exit_ if binding.operator == c.Generate() else target)
