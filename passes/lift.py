"""Lambda lifting: move every function to the top level.

Leaves no local function; what a function captured becomes its leading parameters.

    fun x -> a * x    becomes    scale a    where    let scale a x = a * x

A function must also capture what its callees need, so along a chain of calls the parameters would add up to the square
of its length. Therefore a function that needs very many is made into a closure once, and its callers capture that.
"""

import math
from collections import Counter

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Function, Program, Var
from nablam.lang.graphs import components
from nablam.lang.nouns import noun
from nablam.lang.rewrite import Rewriter

MOST_PASSED_ON = 32


def lift_lambdas(program: Program, closures: bool = False) -> Program:
    """Without `closures`, no new function value is made, so a first-order program stays so."""
    return lift_counting_captures(program, MOST_PASSED_ON if closures else math.inf)[0]


def lift_counting_captures(program: Program, most: float = math.inf) -> tuple[Program, dict[Function, int]]:
    """Also how many parameters each lifted function has gained."""
    lifter = _Lifter(_Captures(program, most))
    lifted = lifter.program(program)
    counts = {lifter.functions[function]: len(captured) for function, captured in lifter.captured.items()}
    return c.prune(Program(program.variants, lifter.lifted | lifted.functions, lifted.main)), counts


class _Captures:
    """`needs` has what each local function takes from around it. `closure_for` has the mentions that use a closure."""

    def __init__(self, program: Program, most: float) -> None:
        self.depth: dict[Var, int] = {}  # How many local functions are around the binder.
        self.temporaries: dict[Var, Binding] = {}
        self.level: dict[Function | None, int] = {None: 0}
        self.owner: dict[Function, Function | None] = {}
        self.needs: dict[Function, set[Var]] = {}
        self.mentions: dict[Function, list[Function]] = {}
        self.closures: dict[Function, Var] = {}
        self.defining: set[Block] = set()  # The bodies that have a local function.
        self.closure_for: dict[tuple[Function | None, Function], Var] = {}
        for body in program.bodies:
            count = len(self.owner)
            self.visit(body, None)
            self.defining.update([body] * (len(self.owner) > count))
        for component in components(self.mentions):
            self.settle(component, most)
        self.order = {variable: position for position, variable in enumerate(self.depth)}

    def visit(self, block: Block, owner: Function | None) -> None:
        own, used = self.level[owner], [block.result]
        self.depth |= dict.fromkeys(block.parameters, own)
        for binding in block.bindings:
            operator, self.depth[binding.target] = binding.operator, own
            used += binding.arguments
            if not binding.target.name:
                self.temporaries[binding.target] = binding
            if owner and isinstance(operator, (c.Call, c.Closure, c.Define)):
                self.mentions[owner] += operator.functions if isinstance(operator, c.Define) else [operator.function]
            if isinstance(operator, c.Define):
                for f, body in zip(operator.functions, binding.blocks, strict=True):
                    self.level[f], self.owner[f], self.needs[f], self.mentions[f] = own + 1, owner, set(), []
                    self.visit(body, f)
            else:
                for inner in binding.blocks:
                    self.visit(inner, owner)
        if owner:
            self.needs[owner].update(atom for atom in used if isinstance(atom, Var) and self.depth[atom] < own)

    def settle(self, component: list[Function], most: float) -> None:
        """The needs of functions that mention each other, given those of all else that they mention."""
        members = set(component)
        pairs = [
            (f, callee) for f in component[::-1] for callee in dict.fromkeys(self.mentions[f]) if callee in self.needs
        ]
        for f, callee in pairs:
            if len(self.needs[callee]) > most and callee not in members and self.owner[callee] is not f:
                self.closure_for[f, callee] = closure = self.closures.setdefault(callee, Var(callee.name, callee.type))
                self.depth[closure] = self.level[callee] - 1
        total = -1
        while total != (total := sum(len(self.needs[f]) for f in component)):
            for f, callee in pairs:
                wanted = [self.closure_for[f, callee]] if (f, callee) in self.closure_for else self.needs[callee]
                self.needs[f].update([variable for variable in wanted if self.depth[variable] < self.level[f]])


class _Lifter(Rewriter):
    def __init__(self, captures: _Captures) -> None:
        super().__init__()
        self.captures = captures
        self.captured = {f: sorted(needs, key=captures.order.__getitem__) for f, needs in captures.needs.items()}
        self.lifted: dict[Function, Block] = {}
        self.enclosing: Function | None = None
        self.namesakes = Counter(name for name, _ in {(f.name, f.span[:3]) for f in self.captured})

    def name(self, function: Function) -> str:
        """A local `go` becomes `sum_go`, unless the user has given it a name that nothing else has."""
        around = self.enclosing and self.functions[self.enclosing].name
        vague = function.from_library or self.namesakes[function.name] > 1
        if not around or not vague or function.name.startswith(around.removesuffix("_fun")):
            return function.name
        is_qualified = function.name.startswith(around.split("_")[0] + "_")  # By an earlier round.
        return function.name if is_qualified else f"{around}_{function.name}"

    def signature(self, function: Function, body: Block) -> Function:
        return function

    def function(self, function: Function, body: Block) -> Block:
        """One that is at the top level already, and has none inside it, stays as it is."""
        return self.block(body) if body in self.captures.defining else body

    def fresh(self, variable: Var) -> Var:
        """A temporary that becomes a parameter needs a name."""
        made = self.captures.temporaries.get(variable)
        self.atoms[variable] = new = Var(noun(made) if made else variable.name, variable.type)
        return new

    def binding(self, binding: Binding) -> Atom:
        target = binding.target
        match binding.operator:
            case c.Define(functions):
                self.lift(dict(zip(functions, binding.blocks, strict=True)))
                return NOTHING
            case c.Call(f) | c.Closure(f) if closure := self.captures.closure_for.get((self.enclosing, f)):
                callee, arguments = self.atom(closure), self.arguments(binding)
                return (
                    self.emit(c.Apply(), [callee, *arguments], target.type, name=target.name) if arguments else callee
                )
            case c.Call(f) | c.Closure(f) if f in self.captured:
                arguments = [self.atom(atom) for atom in (*self.captured[f], *binding.arguments)]
                return self.emit(type(binding.operator)(self.functions[f]), arguments, target.type, name=target.name)
        return super().binding(binding)

    def lift(self, group: dict[Function, Block]) -> None:
        captured, closures, enclosing = self.captured, self.captures.closures, self.enclosing
        for f in group:
            parameters = (*[variable.type for variable in captured[f]], *f.parameters)
            self.functions[f] = evolve(f, name=self.name(f), parameters=parameters)
        # The closure of one may capture that of another, which is then the older variable.
        for f in sorted([f for f in group if f in closures], key=lambda f: self.captures.order[closures[f]]):
            self.atoms[closures[f]] = self.closure(self.functions[f], *map(self.atom, captured[f]))
        for f, body in group.items():
            outer, self.enclosing = {variable: self.atom(variable) for variable in captured[f]}, f
            self.lifted[self.functions[f]] = self.block(evolve(body, parameters=(*captured[f], *body.parameters)))
            self.atoms |= outer
        self.enclosing = enclosing
