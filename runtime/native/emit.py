"""The last stage as C.

Needs a first-order program. A binding becomes a statement, tail calls that go round in a circle become a loop or
`goto`, and a count is given up right after the last use of what it keeps alive.

    let rec last x xs = match xs with [] -> x | y :: rest -> last y rest

    while (true) switch (tag(xs)) { case Nil: return x; case Cons: x = AS(Cons, xs)->_0; ...; continue; }
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import Binding, Block, Function, Program, Var
from nablam.lang.diagnostics import NOWHERE
from nablam.lang.effects import never_returns
from nablam.lang.forms import forms
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.show.layout import Line
from nablam.lang.types import FLOAT, UNIT, Type
from nablam.runtime.native.bounds import Hoisting, Term
from nablam.runtime.native.lanes.costs import chosen_plans
from nablam.runtime.native.lanes.emit import in_lanes
from nablam.runtime.native.layout import declare, identifier, leaves
from nablam.runtime.native.operations import Operations
from nablam.runtime.native.ownership import Owners
from nablam.runtime.native.records import as_tuples
from nablam.runtime.native.relays import relays
from nablam.runtime.native.sprawl import Nesting, outline_loops, sprawls
from nablam.runtime.native.writer import Code, filled

_LARGEST_INLINE = 40  # Bindings.
_READS = {".()": "{0}->items[{1}]", "!": "{0}->value", "Array.length": "{0}->length"}


class NotFirstOrder(Exception):
    """The program is a stage that still has closures, continuations or derivatives."""


class Translation(NamedTuple):
    """All that a run needs, and fit to be pickled.

    `places` are the bindings that the C refers to by number, when it fails or needs the interpreter. They are those
    of `program`, which is the given one as the back end has rewritten it. `shapes` numbers the types of arrays.
    """

    source: str
    places: list[Binding]
    shapes: dict[Type, int]
    recursive: bool
    program: Program


def translate(program: Program, counting: bool = False, trap_nan: bool = False) -> Translation:
    done = _emitted(program, counting, trap_nan)
    shapes = {type_: number for number, (type_, _) in enumerate(done.layout.shapes)}
    source, recursive = (
        "".join([line.text + "\n" for line in done.lines]),
        done.ownership.recursive - done.ownership.jumps,
    )
    return Translation(source, done.places, shapes, bool(recursive), done.layout.program)


def c_lines(program: Program) -> list[Line]:
    """The program as C, each line with the place in the source that it comes from."""
    return _emitted(program, False, False).lines


def _emitted(program: Program, counting: bool, trap_nan: bool) -> "_Emitter":
    if left := sorted(forms(program) & {"marker", "shift", "local function", "function value", "derivative"}):
        raise NotFirstOrder(f"the C back end runs only the last stage, and this one still has a {left[0]}")
    emitter = _Emitter(program, counting, trap_nan)
    emitter.write()
    return emitter


def _seeks_a_record(loop: Binding) -> bool:
    """Whether a turn ends by comparing with a state, and then changes no state. Few turns set a new record."""
    branch = loop.blocks[0].tail if isinstance(loop.operator, c.Loop) else None
    if not (branch and branch.operator == c.If() and len(branch.blocks[0].bindings) == 1):
        return False
    (turn,), (kept,) = loop.blocks, branch.blocks[0].bindings
    states, tests = turn.parameters[1:], [b for b in turn.bindings if b.target is branch.arguments[0]]
    return (
        kept.operator == c.MakeTuple() and kept.arguments == states and any({*b.arguments} & {*states} for b in tests)
    )


def _passed(type_: Type) -> list[tuple[str, Type]]:
    """A pair goes word by word. gcc would store its two registers, and then stall on loading them as one."""
    return leaves(type_) if len(leaves(type_)) == 2 else [("", type_)]


class _Emitter(Operations):
    """Functions, blocks, branches and loops."""

    def __init__(self, program: Program, counting: bool, trap_nan: bool) -> None:
        program, self.outlined = outline_loops(as_tuples(program))
        super().__init__(program, counting, trap_nan)
        # The prefix keeps a function of the user's from standing in for one that the C compiler calls, like memcpy.
        self.functions = {function: self.names.fresh("nab_" + identifier(function.name)) for function in self.bodies}
        self.plans = {} if counting or trap_nan else chosen_plans(*[b for b in self.bodies.values() if not sprawls(b)])
        self.nesting, self.labels = Nesting(), 0
        self.searches = {b.blocks[0].tail for b in c.walk(*self.bodies.values()) if _seeks_a_record(b)}
        self.alone = False  # Whether the function at hand jumps only to itself.

    def write(self) -> None:
        ownership = self.ownership
        calls = [b for b in c.walk(*self.bodies.values()) if b not in ownership.jumps]
        called = {self.main, *[b.operator.function for b in calls if isinstance(b.operator, c.Call)]}
        self.plain(
            '#include "nablam.h"', *['#include "lanes.h"'] * bool(self.plans), "", *self.layout.declarations(), ""
        )
        for function in [function for function in self.bodies if function in called]:
            types = [self.layout.c_types[part] for type_ in function.parameters for _, part in _passed(type_)]
            self.line(self.head(function, types) + ";")
        sprawling = [group for group in ownership.groups if sprawls(*[self.bodies[f] for f in group])]
        for group in [group for group in ownership.groups if group not in sprawling] + sprawling:
            if [group] == sprawling[:1]:
                self.plain("", '#include "sprawl.h"')
            with self.names.scope():
                self.group(group, [function for function in group if function in called])
        self.plain("", f"void program(Run *run, Int room) {{ {self.functions[self.main]}(run, room); }}")

    def plain(self, *lines: str) -> None:
        self.span = NOWHERE
        for line in lines:
            self.line(line)

    def head(self, function: Function, parameters: Sequence[str], name: str = "") -> str:
        signature = f"{name or self.functions[function]}({', '.join(['Run *run', 'Int room', *parameters])})"
        storage = "static inline " if c.size(self.bodies[function]) <= _LARGEST_INLINE else "static "
        return storage + declare(self.layout.c_types[function.result], signature)

    def group(self, group: list[Function], entries: list[Function]) -> None:
        """Functions that jump to each other share one C function. With several ways in, each gets a wrapper."""
        if not entries:
            return
        self.line("")
        self.span = group[0].span
        self.alone = len(group) == 1
        declared = {f: [self.declare(parameter) for parameter in self.bodies[f].parameters] for f in group}
        first, shared = entries[0], self.functions[entries[0]] + "_" if len(entries) > 1 else ""
        with self.braces(self.head(first, ["int entry", "void **arguments"], shared)) if shared else self.entry(first):
            if self.counting:
                self.line("if (room < run->least_room) run->least_room = room;")
            for function in group:
                if shared or function is not first:
                    self.line("; ".join(declared[function]) + ";")
            for number, function in enumerate(entries if shared else ()):
                with self.braces(f"if (entry == {number})"):
                    for i, parameter in enumerate(self.bodies[function].parameters):
                        pointer = declare(self.layout.c_types[parameter.type], "*")
                        self.line(f"{self.codes[parameter].text} = *({pointer})arguments[{i}];")
                    self.line(f"goto {self.functions[function]};")
            for function in sorted(group, key=lambda function: function is not first):
                self.function(function)
        for number, function in enumerate(entries if shared else ()):
            addresses = ", ".join("&" + self.codes[parameter].text for parameter in self.bodies[function].parameters)
            with self.entry(function):
                self.line(f"return {shared}(run, room, {number}, (void *[]){{{addresses}}});")

    @contextmanager
    def entry(self, function: Function) -> Iterator[None]:
        """The braces of a function whose parameters have names. It puts together those that come word by word."""
        parameters, wholes, c_types = [], [], self.layout.c_types
        for parameter in self.bodies[function].parameters:
            name, passed = self.codes[parameter].text, _passed(parameter.type)
            names = [self.names.fresh(f"{name}_part") if path else name for path, _ in passed]
            parameters += [declare(c_types[part], each) for each, (_, part) in zip(names, passed, strict=True)]
            wholes += [f"{c_types[parameter.type]} {name} = {{{', '.join(names)}}};"] * (len(names) > 1)
        with self.braces(self.head(function, parameters)):
            for whole in wholes:
                self.line(whole)
            yield

    def function(self, function: Function) -> None:
        body = self.bodies[function]
        if self.ownership.jumps.isdisjoint(c.walk(body)):
            around: AbstractContextManager[None] = nullcontext()
        elif self.alone:
            around = self.braces("while (true)")
        else:
            around = self.braces(self.functions[function] + ":")
        with around:
            self.block(body, filter(self.ownership.is_owned, body.parameters), "return")

    def block(self, block: Block, owned: Iterable[Var], into: str) -> None:
        """Run a block, which gives up the counts of `owned`. `into` is `return`, `x =`, or empty to drop a unit."""
        ownership = self.ownership
        unneeded, *deaths, at_end = ownership.deaths(block, owned)
        self.release(unneeded)
        used_here = {argument for binding in block.bindings for argument in binding.arguments} | {block.result}
        for binding, dying in zip(block.bindings, deaths, strict=True):
            target, operator, self.span = binding.target, binding.operator, binding.span
            unused = {target: dying.pop(target)} if target in dying else {}
            if binding in ownership.jumps:
                return self.jump(binding, dying)
            if never_returns(operator):
                return self.line(f"FAIL({self.at(binding)}, {self.text(binding.arguments[0])});")
            if isinstance(operator, c.If | c.Match):
                if binding is block.tail:
                    return self.branch(binding, dying, into)
                if target.type != UNIT:
                    self.line(self.declare(target) + ";")
                self.branch(binding, dying, "" if target.type == UNIT else self.text(target) + " =")
                dying.clear()
            elif value := self.operation(binding, dying):
                owns = ownership.is_owned(target) or not ownership.pointers(target)
                if binding is block.tail and owns and not dying and target.type != UNIT:
                    return self.line(f"{into} {value.text};")
                self.name_value(binding, value, once_here=self.uses[target] == 1 and target in used_here)
            self.release(dying | unused)
            for k, part in enumerate(target.type.arguments if target in ownership.split else ()):
                if k not in ownership.split[target]:
                    self.release_value(f"{self.text(target)}._{k}", part)
        (result,) = self.take([block.result], at_end)
        self.release(at_end)
        if into:
            self.line(f"{into} {result};")

    def branch(self, binding: Binding, dying: Owners, into: str) -> None:
        """C compilers limit how deep braces go. So a deep block comes after its branch, and the others jump past it."""
        deep, leave = self.nesting.deep_block(binding), ""
        if deep and into != "return":
            self.labels += 1
            leave = f"goto Done{self.labels};"
        label = f"Done{self.labels}: ;"
        if isinstance(binding.operator, c.Match):
            dying = self.switch(binding, dying, into, deep, leave)
        else:
            self.either(binding, dying, into, deep, leave)
        if deep:
            self.block(deep, dying, into)
        if leave:
            self.line(label)

    def either(self, binding: Binding, dying: Owners, into: str, deep: Block | None, leave: str) -> None:
        (subject,), (then, otherwise) = binding.arguments, binding.blocks
        test = f"!{self.text(subject)}" if deep is then else self.bare(subject)
        test = f"MOSTLY({test})" if binding in self.searches and not deep else test
        with self.braces(f"if ({test})", closing=f"{leave} }}".lstrip() if deep else ""):
            self.block(otherwise if deep is then else then, dying, into)
        if not deep and (otherwise.bindings or dying or into):
            with self.braces("} else"):
                self.block(otherwise, dying, into)
        elif not deep:
            self.line("}")

    def switch(self, binding: Binding, dying: Owners, into: str, deep: Block | None, leave: str) -> Owners:
        """Gives the counts that the `deep` block must give up."""
        assert isinstance(binding.operator, c.Match)
        (subject,), tags, shapes = binding.arguments, binding.operator.tags, self.layout.shapes
        value, closing = self.text(subject), "}" if into == "return" else f"}} {leave or 'break;'}"
        with self.braces(f"switch ({self.tag_of(value, subject.type)})"):
            for tag, case in zip(tags, binding.blocks, strict=True):
                label = "default:" if tag is None else f"case {shapes[subject.type, tag]}:"
                if case is deep:
                    self.line(label + " break;")
                    continue
                with self.braces(label, closing):
                    self.block(case, self.fields(subject, tag, case, dying), into)
            if None not in tags:
                self.line("default: __builtin_unreachable();")
        return self.fields(subject, tags[binding.blocks.index(deep)], deep, dying) if deep else dying

    def tag_of(self, value: str, type_: Type) -> str:
        """With one constructor that has fields, as in a list, the tag needs no load."""
        shapes = [
            (self.layout.shapes[type_, tag], fields) for tag, fields in enumerate(self.layout.constructors(type_))
        ]
        match [shape for shape, fields in shapes if fields], [shape for shape, fields in shapes if not fields]:
            case [boxed], [constant]:
                return f"is_constant({value}) ? {constant} : {boxed}"
            case [boxed], _:
                return f"SOLE_TAG({value}, {boxed})"
            case _, []:
                return f"object_tag({value})"
        return f"tag({value})"

    def fields(self, subject: c.Atom, tag: int | None, case: Block, dying: Owners) -> Owners:
        """Name the fields of a case, and give the counts that it must give up."""
        owned = {field: None for field in case.parameters if self.ownership.is_owned(field)}
        shape = "" if tag is None else self.layout.shapes[subject.type, tag]
        for i, field in enumerate(case.parameters):
            if self.uses[field] or field in owned:
                self.line(f"{self.declare(field)} = AS({shape}, {self.text(subject)})->_{i};")
        ends = subject in dying and subject in self.ownership.consumed and bool(case.parameters)
        with self.braces(f"if (!TAKE_APART({shape}, {self.text(subject)}))") if ends else nullcontext():
            for field in owned:
                self.retain(self.text(field), field.type)
        return {owner: None for owner in dying if not (ends and owner is subject)} | owned

    def jump(self, binding: Binding, dying: Owners) -> None:
        assert isinstance(binding.operator, c.Call)
        callee = binding.operator.function
        moves, assigned = [], set[Var]()
        values = self.arguments(callee, binding, dying)
        for parameter, argument, value in zip(self.bodies[callee].parameters, binding.arguments, values, strict=True):
            if argument is not parameter and parameter.type != UNIT:
                if not assigned.isdisjoint(self.code(argument).reads):
                    value = self.temporary("next_" + parameter.name, parameter.type, value)
                moves.append(f"{self.text(parameter)} = {value};")
                assigned.add(parameter)
        self.release(dying)
        for move in [*moves, "continue;" if self.alone else f"goto {self.functions[callee]};"]:
            self.line(move)

    def call(self, callee: Function, binding: Binding, dying: Owners) -> Code:
        step = "recurse" if binding in self.ownership.recursive else "deeper"
        same_depth = binding in self.ownership.tails or callee in self.outlined
        room = "room" if same_depth else f"{step}(run, {self.at(binding)}, room)"
        pairs = zip(self.arguments(callee, binding, dying), callee.parameters, strict=True)
        words = [value + path for value, type_ in pairs for path, _ in _passed(type_)]
        return Code(f"{self.functions[callee]}({', '.join(['run', room, *words])})")

    def arguments(self, callee: Function, binding: Binding, dying: Owners) -> list[str]:
        pairs = list(zip(self.bodies[callee].parameters, binding.arguments, strict=True))
        handed = [argument for parameter, argument in pairs if self.ownership.is_owned(parameter)]
        # A count of a transient object does not keep its fields, so it is lent too.
        lent = [x for parameter, x in pairs if x in self.ownership.transient or not self.ownership.is_owned(parameter)]
        self.take(handed, dying, lent)
        return [self.bare(argument) for argument in binding.arguments]

    def operation(self, binding: Binding, dying: Owners) -> Code | None:
        match binding.operator:
            case c.Call(callee):
                return self.call(callee, binding, dying)
            case c.While():
                self.repeat(*binding.blocks)
            case c.Loop() | c.Generate():
                self.loop(binding, dying)
            case _:
                return super().operation(binding, dying)
        return None

    def repeat(self, test: Block, body: Block) -> None:
        with self.braces("while (true)"):
            goes_on = Var("goes_on", test.result.type)
            self.line(self.declare(goes_on) + ";")
            self.block(test, (), self.text(goes_on) + " =")
            self.line(f"if (!{self.text(goes_on)}) break;")
            self.block(body, (), "")

    def loop(self, binding: Binding, dying: Owners) -> None:
        """Between turns the target holds the states, and their counts."""
        (body,), target = binding.blocks, binding.target
        states = body.parameters[1:]
        if states:
            initial = ", ".join(self.take(binding.arguments[2:], dying, c.free(body)))
            initial = initial if len(states) == 1 else f"{{{initial}}}"
            self.line(f"{self.declare(target, states[0].name if len(states) == 1 else 'states')} = {initial};")
        elif isinstance(binding.operator, c.Generate):
            self.new_array(binding, self.text(binding.arguments[0]))
        ends = [self.text(argument) for argument in binding.arguments[:2]]
        if binding in self.plans:
            self.side_by_side(binding, *(ends if isinstance(binding.operator, c.Loop) else ("0", f"{ends[0]} - 1")))
        else:
            self.turns(binding, ends)

    def side_by_side(self, loop: Binding, first: str, last: str) -> None:
        """Where the vector code leaves, the plain loop takes some turns, and twice as many the next time."""
        self.labels += 1
        with self.names.scope():
            turn, end, stride, until = map(self.names.fresh, ("turn", "last_turn", "stride", "until"))
            with self.braces(
                f"for (Int {turn} = {first}, {end} = {last}, {stride} = LANES; {turn} <= {end}; {stride} *= 2)"
            ):
                in_lanes(self, self.plans[loop], turn, end, f"Leave{self.labels}")
                self.span = loop.span
                self.line(f"Int {until} = SMALL({turn}) && SMALL({end}) ? MIN({end}, {turn} + {stride} - 1) : {end};")
                self.turns(loop, [turn, until], in_part=True)
                self.line(f"if ({until} == {end}) break;")
                self.line(f"{turn} = {until} + 1;")

    def turns(self, loop: Binding, ends: Sequence[str], in_part: bool = False) -> None:
        (body,), target, hoisting = loop.blocks, loop.target, Hoisting(loop, self.ownership)
        index, *states = body.parameters
        hoists, relayed = bool(hoisting.safe) and not in_part, relays(loop)
        self.relayed |= {store: self.temporary("stored", FLOAT, "0") for store in dict.fromkeys(relayed.values())}
        with self.names.scope():
            i, counts = self.name(index, "i"), isinstance(loop.operator, c.Loop)
            down = isinstance(loop.operator, c.Loop) and loop.operator.step < 0
            if hoisting.peels and not in_part:
                head, closing = f"PEEL({i}, {f'{ends[1]} + 1' if counts else ends[0]},", "})"
            elif counts or in_part:
                head, closing = f"FOR_{'DOWN' if down else 'UP'}({i}, {ends[0]}, {ends[1]})", "}"
            else:
                head, closing = f"for (Int {i} = 0; {i} < {ends[0]}; {i}++)", "}"
            for read, store in relayed.items():
                self.relayed[read] = f"{i} != {ends[0]} ? {self.relayed[store]} : "
            if hoists:
                self.hoisted |= hoisting.safe
                tests = [
                    f"{test}({', '.join(self.term(x).text for x in terms)})" for test, terms in hoisting.conditions
                ]
                self.line(f"HOIST({' && '.join(dict.fromkeys(tests))},")
            with self.braces(head, closing + ")" * hoists):
                if len(states) == 1:
                    self.codes[states[0]] = self.code(target)
                for k, state in enumerate(states if len(states) > 1 else ()):
                    self.line(f"{self.declare(state)} = {self.text(target)}._{k};")
                into = f"{self.text(target)} =" if states else f"{self.text(target)}->items[{i}] ="
                self.block(body, filter(self.ownership.is_owned, states), into if target.type != UNIT else "")

    def term(self, term: Term) -> Code:
        operands = [self.term(operand) for operand in term.operands]
        match term.head:
            case c.Field(index):
                return Code(f"{operands[0].text}._{index}")
            case c.Prim(name):
                return (
                    Code(_READS[name].format(*[x.text for x in operands]))
                    if name in _READS
                    else filled(PRIMITIVES[name].c, operands)
                )
        return self.code(term.head, wide=True)
