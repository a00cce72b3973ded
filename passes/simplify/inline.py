"""Inlining: a call of a small function, or the only call of one, becomes its body.

Inlining shows what can be folded and shared, and that shows more to inline. So this one walk asks `fold`, `share`,
`ranges` and `branches` about each operation that it meets.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import cast

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.effects import is_pure, reads
from nablam.lang.graphs import components, is_cyclic, reaching
from nablam.lang.nouns import noun
from nablam.lang.primitives import DERIVATIVES
from nablam.lang.rewrite import Rewriter
from nablam.lang.show.declarations import MANY_CAPTURES
from nablam.lang.tracing import is_traced
from nablam.lang.types import INT, UNIT, Type
from nablam.passes.simplify import branches
from nablam.passes.simplify.calls import Calls
from nablam.passes.simplify.dead import sweep
from nablam.passes.simplify.fold import Cheaper, Folder
from nablam.passes.simplify.hoist import fixed_lengths
from nablam.passes.simplify.messages import is_message
from nablam.passes.simplify.ranges import Ranges
from nablam.passes.simplify.rename import local_names, renamed
from nablam.passes.simplify.share import Available, Memory

SMALL = 12  # A function of at most this many bindings is inlined at every call.
NAMED = 40  # A larger function stays even if it is called only once, unless it is the library's and calls the user's.


def inline_and_fold(program: Program, nameless: Collection[Function] = (), kept: str = "") -> Program:
    """The `nameless` functions are inlined at their only call whatever their size. Those called `kept` never are."""
    bindings, graph = list(c.walk(*program.bodies)), c.call_graph(program.functions)
    staying = {function for function in graph if is_message(function) or is_traced(function, kept)}
    closed_over = {binding.operator.function for binding in bindings if isinstance(binding.operator, c.Closure)}
    differentiates = any(isinstance(b.operator, c.Prim) and b.operator.name in DERIVATIVES for b in bindings)
    inliner = Inliner(_called_once(program, graph, staying | closed_over, nameless), differentiates, is_whole=True)
    functions = {}
    for component in components(graph):
        for function in component:
            if function not in inliner.called_once:
                functions[function] = body = inliner.simplified(program.functions[function])
                inliner.origins[function] = function.origin or inliner.taken_in
                if not is_cyclic(component, graph) and _is_small(body) and function not in staying:
                    inliner.small[function] = body
    return _with_origins(Program(program.variants, functions, inliner.simplified(program.main)), inliner.origins)


def can_inline(program: Program, kept: str) -> bool:
    """Whether another round would find a call to inline."""
    graph = c.call_graph(program.functions)
    closed_over = {b.operator.function for b in c.walk(*program.bodies) if isinstance(b.operator, c.Closure)}
    staying = closed_over | {function for function in graph if is_message(function) or is_traced(function, kept)}
    alone = [group[0] for group in components(graph) if not is_cyclic(group, graph) and group[0] not in staying]
    return any(_is_small(program.functions[f]) for f in alone) or bool(_called_once(program, graph, staying, ()))


def _called_once(
    program: Program, graph: dict[Function, list[Function]], staying: set[Function], nameless: Collection[Function]
) -> dict[Function, Block]:
    calls = Counter([*c.mentions(program.main), *[callee for callees in graph.values() for callee in callees]])
    driving = reaching([function for function in graph if not function.from_library], graph)
    nameless = {*nameless, *_handed_on(program)}
    return {
        function: body
        for function, body in program.functions.items()
        if calls[function] == 1 and function not in staying
        if (function.from_library and function in driving) or function in nameless or c.size(body) <= NAMED
    }


def _handed_on(program: Program) -> Iterator[Function]:
    """The functions to which an `apply` hands the many captures of a closure. Each would list those twice more."""
    for body in program.functions.values():
        for arm in body.tail.blocks if body.tail and isinstance(body.tail.operator, c.Match) else ():
            match arm.bindings:
                case [Binding(operator=c.Call(function), arguments=given)] if len(arm.parameters) >= MANY_CAPTURES:
                    yield from [function] * (given[: len(arm.parameters)] == arm.parameters)


def _is_small(body: Block) -> bool:
    bindings = list(islice(c.walk(body), SMALL + 1))
    return len(bindings) <= SMALL and all(len(binding.blocks) <= SMALL for binding in bindings)


def _turns(step: int, first: Atom, last: Atom) -> int | None:
    match first, last:
        case Const(int(start)), Const(int(end)):
            return (end - start) * step + 1
    return None


def _with_origins(program: Program, origins: dict[Function, str]) -> Program:
    """A library function that has taken in code of the user's now counts as made from that."""
    changed = {f: evolve(f, origin=origins[f]) for f in program.functions if origins[f] != f.origin}
    functions = {changed.get(f, f): renamed(body, {}, changed) for f, body in program.functions.items()}
    return Program(program.variants, functions, renamed(program.main, {}, changed))


class Inliner(Rewriter):
    """A function with one call is simplified where it lands. A small one is simplified first, and then copied.

    Unless the program `is_whole`, it has markers, and code that follows an error has to stay.
    """

    def __init__(self, called_once: dict[Function, Block], differentiates: bool, is_whole: bool = False) -> None:
        super().__init__()
        self.called_once, self.differentiates, self.is_whole = called_once, differentiates, is_whole
        self.small: dict[Function, Block] = {}
        self.made: dict[Atom, Binding] = {}
        self.calls, self.available = Calls(), Available()
        self.ranges, self.memory = Ranges(self.available, self.made), Memory(self.available)
        self.folder = Folder(self.available, self.made, self.ranges)
        self.names: dict[Var, str] = {}  # For a variable of a block that is being inlined, the name of its copy.
        self.stand_ins: dict[Var, str] = {}  # For a new temporary, the name of the variable that it stands in for.
        self.borrowed: set[Var] = set()  # The variables of library code, whose names are not worth handing on.
        self.hints: dict[Var, str] = {}  # Unless they tell of an argument, and the temporary needs a name anyway.
        self.origins: dict[Function, str] = {}
        self.taken_in = ""  # The origin of the first function of the user's that the current one has inlined.

    def simplified(self, body: Block) -> Block:
        self.stand_ins, self.hints, self.taken_in = {}, {}, ""
        made = self.block(body)
        uses = Counter(c.uses(sweep(made, lambda binding: is_pure(binding.operator))) if self.hints else ())
        return renamed(made, {each: name for each, name in self.hints.items() if uses[each] > 1} | self.stand_ins)

    def tidy(self, body: Block) -> Block:
        """One function simplified, for a pass that is in the middle of its own work."""
        return sweep(self.simplified(body), lambda binding: is_pure(binding.operator))

    def block(self, block: Block) -> Block:
        return self.block_knowing(block, lambda parameters: None)

    def block_knowing(self, block: Block, learn: Callable[[Sequence[Var]], None]) -> Block:
        """`learn` records what holds of the new parameters."""
        parameters = [Var(self.names.pop(old, "") or old.name, old.type) for old in block.parameters]
        with self.available.scope():
            learn(parameters)
            made = self.build(lambda: self.inline(block, parameters), parameters)
        return branches.ended(made, made.result.type) if self.is_whole and branches.fails(made) else made

    def splice(self, block: Block, arguments: Sequence[Atom], name: str) -> Atom:
        if name and any(binding.target is block.result for binding in reversed(block.bindings)):
            self.names[cast(Var, block.result)] = name
        return self.inline(block, arguments)

    def inlined(self, operator: c.Operator) -> Block | None:
        """The body that takes the place of a call."""
        if not isinstance(operator, c.Call):
            return None
        return self.called_once.get(operator.function) or self.small.get(operator.function)

    def will_fail(self, block: Block) -> bool:
        """Whether the block always fails, itself or in what it inlines."""
        bodies = (self.inlined(binding.operator) for binding in block.bindings)
        return branches.fails(block) or any(body and branches.fails(body) for body in bodies)

    def arguments(self, binding: Binding) -> list[Atom]:
        atoms = [self.atoms.get(atom, atom) if isinstance(atom, Var) else atom for atom in binding.arguments]
        return [self.ranges.canonical(a) if a.type == INT else NOTHING if a.type == UNIT else a for a in atoms]

    def binding(self, binding: Binding) -> Atom:
        operator, arguments, type_ = binding.operator, self.arguments(binding), binding.target.type
        self.span, name = self.calls.of(binding.span), self.names.pop(binding.target, binding.target.name)
        match operator:
            case c.Call(function) if body := self.inlined(operator):
                origin = self.origins.get(function, function.origin)
                self.taken_in = self.taken_in or origin
                if not origin:
                    self.names |= (local := local_names(body, [self.word(argument) for argument in arguments]))
                    self.borrowed.update(local.keys() - {body.result} if name else local)
                # The case of an `apply` has the place of the function that it calls, and is no call of the user's.
                with self.calls.through(self.span, shown=not origin or binding.span[:3] != function.span[:3]):
                    return self.splice(body, arguments, name)
            case c.If():
                return branches.conditional(self, binding, name)
            case c.Match(tags):
                return branches.cases(self, binding, tags, name)
            case c.Prim("stop_gradient") if not self.differentiates:
                return arguments[0]
            case c.Prim(".()" | ".()<-") if self.ranges.is_in_bounds(*arguments[:2]):
                operator = evolve(operator, in_bounds=True)
            case c.Loop(step) if (turns := _turns(step, *arguments[:2])) is not None and turns <= 1:
                first, _, *states = arguments
                return self.splice(binding.blocks[0], [first, *states], name) if turns == 1 else self.pack(states)
            case c.Loop() | c.Generate():
                self.inline(Block((), tuple(fixed_lengths(binding.blocks[0])), NOTHING), ())
                turn = self.apart(binding.blocks[0], partial(self.learn_index, operator, arguments))
                return self.operation(operator, arguments, type_, name, [turn])
        blocks = [self.apart(block, lambda parameters: None) for block in binding.blocks]
        result = self.operation(operator, arguments, type_, name, blocks)
        if name and isinstance(result, Var) and not result.name:
            if binding.target not in self.borrowed:
                self.stand_ins.setdefault(result, name)
            elif "_" in name and name != binding.target.name:
                self.hints.setdefault(result, name)
        return result

    def apart(self, block: Block, learn: Callable[[Sequence[Var]], None]) -> Block:
        """A block that may run again, or at another time."""
        self.memory.forget()
        made = self.block_knowing(block, learn)
        self.memory.forget()
        return made

    def learn_index(self, operator: c.Operator, arguments: Sequence[Atom], parameters: Sequence[Var]) -> None:
        self.ranges.learn_index(operator, arguments, parameters[0])

    def word(self, atom: Atom) -> str:
        """What to call an argument in the names of library code."""
        if not isinstance(atom, Var):
            return ""
        made = self.made.get(atom)
        return atom.name or self.stand_ins.get(atom, "") or (noun(made) if made and reads(made.operator) else "")

    def operation(
        self, operator: c.Operator, arguments: Sequence[Atom], type_: Type, name: str = "", blocks: Iterable[Block] = ()
    ) -> Atom:
        """What it folds to, or else an earlier result of the same operation, or else a new binding."""
        result = self.folder.fold(operator, arguments, type_)
        if isinstance(result, Cheaper):
            operator, arguments, result = c.Prim(result.name), result.arguments, None
        shared = is_pure(operator)
        if result := result or (
            self.available.find((operator, type_), arguments) if shared else self.memory.find(operator, arguments)
        ):
            return result
        result = self.emit(operator, arguments, type_, blocks, name)
        self.made[result] = self.bindings[-1]
        self.ranges.learn(self.bindings[-1])
        if not shared and self.is_whole:
            self.memory.learn(self.bindings[-1])
        if isinstance(operator, c.Construct):
            branches.learn_case(self, result, operator.tag, arguments)
        if shared:
            self.available.add((operator, type_), arguments, result)
        return result
