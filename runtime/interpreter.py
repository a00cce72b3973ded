"""The tree-walking interpreter.

Each binding becomes a Python closure once, with its variables resolved to slots of a frame. A tail call returns
its callee to a loop in the caller. Other calls nest on Python's own stack, which from 3.11 on lives in the heap.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, assert_never

from nablam.lang import core as c
from nablam.lang import messages
from nablam.lang.core import Atom, Binding, Block, Function, Program
from nablam.lang.diagnostics import NOWHERE, CompilerBug, Error
from nablam.lang.models import INPUTS
from nablam.lang.primitives import BARRIERS, CONTROL, PRIMITIVES
from nablam.lang.types import EXN, FLOAT, INT
from nablam.runtime import exceptions, loops
from nablam.runtime.calls import add_calls
from nablam.runtime.machine import SHALLOW, Machine
from nablam.runtime.operations import adding_node, primitive_node
from nablam.runtime.tracing import traced
from nablam.runtime.values import PENDING, Capture, Cell, Closure, Code, Frame, Node, Raised, Value

_ADDING = (c.Prim(".()"), c.Prim("+."), c.Prim(".()<-"))


def run(program: Program, machine: Machine, inputs: Sequence[Value] | None = None) -> Value:
    """The value of `main`. `inputs` are its parameters, which earlier programs on the same machine have made."""
    return prepare(program, machine, tagged=inputs is not None)(*(inputs or ()))


def prepare(program: Program, machine: Machine, tagged: bool = False) -> Callable[..., Value]:
    """`main` as a Python function. With `tagged`, its inputs may bring floats that carry tags of derivative calls."""
    tagged = tagged or not c.primitives_in(*program.bodies).isdisjoint({*BARRIERS, *INPUTS})
    codes = {function: Code(len(function.parameters)) for function in program.functions}
    main = Code(len(program.main.parameters))
    for function, body in program.functions.items():
        _Compiler(program, machine, codes, tagged, function).fill(codes[function], body)
    _Compiler(program, machine, codes, tagged, None).fill(main, program.main)
    end = program.main.bindings[-1].span if program.main.bindings else NOWHERE

    def start(inputs: Sequence[Value]) -> Value:
        machine.renew_reserve(end)
        try:
            return machine.finish(main.body([0, *inputs, *main.template]))
        except Error as failure:
            error = failure.uncaught() if isinstance(failure, Raised) else failure
            raise add_calls(error, program, vars(error).pop(PENDING, ())) from None
        except MemoryError:  # Any binding but the last has said so itself.
            raise machine.out_of_memory(end) from None
        finally:
            machine.reserve = None  # A machine is in cycles, so it may outlive its run by long.

    return lambda *inputs: _roomy(lambda: start(inputs))


def _roomy(work: Callable[[], Value]) -> Value:
    """CPython maps and unmaps a 16 KiB chunk each time that its stack crosses the edge of one, which can triple the
    cost of a recursion. For a huge frame it takes twice the room, and the half left over serves the calls within."""
    return work()


_roomy.__code__ = _roomy.__code__.replace(co_stacksize=2**20)


def _gather(slots: Sequence[int]) -> Callable[[Frame], tuple[Value, ...]]:
    if len(slots) > 1:
        return itemgetter(*slots)
    slot = slots[0] if slots else 0
    return (lambda frame: (frame[slot],)) if slots else lambda _: ()


class _Compiler:
    """Makes the nodes of one function.

    A block gives its slots back when it ends. Otherwise each call of a large `apply` would need room for all its cases.
    """

    def __init__(
        self, program: Program, machine: Machine, codes: dict[Function, Code], tagged: bool, function: Function | None
    ) -> None:
        self.program, self.machine, self.codes, self.tagged, self.function = program, machine, codes, tagged, function
        self.initial: Frame = [0]
        self.slots: dict[c.Var | Function | str, int] = {}  # Constants go by their text.
        self.taken: list[range] = []
        self.spare: dict[int, list[range]] = defaultdict(list)  # By length.
        self.captured: list[c.Var | Function] = []
        self.caught: dict[Atom, c.Var] = {}  # For the exception of each handler around, the error that it came in.

    def fill(self, code: Code, body: Block) -> None:
        self.code, self.uses = code, Counter(c.uses(body))
        self.bind(*body.parameters)
        code.body = self.block(body, tail=True)
        code.template += self.initial[1 + code.arity :]
        if self.function and self.machine.trace and self.machine.trace in (self.function.name, self.function.origin):
            code.body, code.is_traced = traced(code.body, self.function, self.program.variants, self.machine), True
        if (counts := self.machine.counts) is not None:
            uncounted = code.body

            def counted(frame: Frame) -> Value:
                counts["peak_depth"] = max(counts["peak_depth"], frame[0])
                return uncounted(frame)

            code.body = counted

    def bind(self, *names: c.Var | Function) -> int:
        """The first of a run of slots for these, which is theirs until the block that is being compiled ends."""
        if spare := self.spare[len(names)]:
            run = spare.pop()
        else:
            run = range(len(self.initial), len(self.initial) + len(names))
            self.initial += [None] * len(names)
        self.taken.append(run)
        self.slots |= zip(names, run, strict=True)
        return run.start

    def release(self, kept: int) -> None:
        while len(self.taken) > kept:
            run = self.taken.pop()
            self.spare[len(run)].append(run)

    def slot(self, used: Atom | Function) -> int:
        """What is not bound in this function is a constant, or is captured from the function around it."""
        key, value = (repr(used.value), used.value) if isinstance(used, c.Const) else (used, None)
        if key not in self.slots:
            self.slots[key] = len(self.initial)
            self.initial.append(value)
            self.captured += [] if isinstance(key, str) else [key]
        return self.slots[key]

    def block(self, block: Block, tail: bool) -> Node:
        bindings, steps, position, kept = block.bindings, [], 0, len(self.taken)
        while position < len(bindings):
            node, count = self.fused(bindings[position : position + 3]) or (None, 1)
            position += count
            binding = bindings[position - 1]
            node = node or self.node(binding, tail and binding is block.tail)
            steps.append((self.bind(binding.target), node))
        last: Node = steps.pop()[1] if block.tail else itemgetter(self.slot(block.result))
        self.release(kept)
        if not steps:
            return last
        machine, spans = self.machine, {self.slots[b.target]: b.span for b in bindings if b.target in self.slots}

        def sequence(frame: Frame, todo: list[tuple[int, Node]] = steps) -> Value:
            try:
                for slot, step in todo:
                    frame[slot] = step(frame)
            except Capture as capture:
                capture.pieces.append((go_on_after(slot, step), frame))
                raise
            except MemoryError:
                raise machine.out_of_memory(spans[slot]) from None
            return last(frame)

        def go_on_after(slot: int, step: Node) -> Callable[[Frame, Value], Value]:
            def go_on(frame: Frame, value: Value) -> Value:
                frame[slot] = value
                return sequence(frame, steps[steps.index((slot, step)) + 1 :])

            return go_on

        return sequence

    def fused(self, bindings: Sequence[Binding]) -> tuple[Node, int] | None:
        """One node for `a.(i) <- a.(i) + x`, of which a backward pass is full, and how many bindings that is."""
        if len(bindings) < 3 or self.tagged or self.machine.trap_nan or self.machine.counts is not None:
            return None
        read, add, write = bindings
        if (read.operator, add.operator, write.operator) != _ADDING or add.arguments[0] is not read.target:
            return None
        if write.arguments != (*read.arguments, add.target) or self.uses[read.target] + self.uses[add.target] > 2:
            return None
        return adding_node([self.slot(atom) for atom in (*read.arguments, add.arguments[1])], read.span), 3

    def node(self, binding: Binding, tail: bool) -> Node:
        operator, span = binding.operator, binding.span
        slots = [self.slot(argument) for argument in binding.arguments]
        first = slots[0] if slots else 0
        match operator:
            case c.Prim("ref") if self.tagged:
                return self.counted("ref", lambda frame: Cell((frame[first],)))
            case c.Prim("raise") if binding.arguments[0] in self.caught:
                return exceptions.reraise_node(self.slot(self.caught[binding.arguments[0]]))
            case c.Prim("raise"):
                return exceptions.raise_node(first, self.program.variants[EXN.name].constructors, span)
            case c.Prim(name):
                if name in CONTROL:
                    slots.append(self.slot(c.Const(messages.answer_text(binding.arguments[0].type.arguments[1]))))
                on_tagged = self.tagged and any(argument.type == FLOAT for argument in binding.arguments)
                node = self.counted(name, primitive_node(PRIMITIVES[name], slots, span, self.machine, on_tagged))
                return self.calling(node, binding) if name in BARRIERS or name in ("reset", "_backward") else node
            case c.MakeTuple():
                return _gather(slots)
            case c.Construct(tag):
                return _gather([self.slot(c.Const(tag)), *slots])
            case c.MakeArray():
                items = _gather(slots)
                return lambda frame: list(items(frame))
            case c.Field(index):
                return lambda frame: frame[first][index]
            case c.Call(function) if function in self.codes or function is self.function:
                return self.known_call(function, slots, binding, tail)
            case c.Call(function):
                return self.unknown_call(self.slot(function), slots, binding, tail)
            case c.Apply():
                return self.unknown_call(first, slots[1:], binding, tail)
            case c.Closure(function):
                return self.closure(function, slots)
            case c.Define(functions):
                return self.define(functions, binding.blocks)
            case c.If():
                then, otherwise = [self.block(block, tail) for block in binding.blocks]
                return lambda frame: then(frame) if frame[first] else otherwise(frame)
            case c.Match(tags):
                return self.match(binding, tags, first, tail)
            case c.Loop() | c.While() | c.Generate():
                return self.loop(binding, slots)
            case c.Try():
                return self.attempt(binding.blocks, tail)
            case c.Region(name):
                raise CompilerBug(f"the marker `{name}` cannot run")
            case _:
                assert_never(operator)

    def counted(self, name: str, node: Node) -> Node:
        counts = self.machine.counts
        counter = "float_ops" if PRIMITIVES[name].partials else "refs" if name == "ref" else None
        if counts is None or counter is None:
            return node

        def count(frame: Frame) -> Value:
            counts[counter] += 1
            return node(frame)

        return count

    def calling(self, node: Node, site: Binding) -> Node:
        """A primitive that runs a function."""

        def call(frame: Frame) -> Value:
            try:
                return node(frame)
            except Error as error:
                raise _unwound(error, self.machine, site) from None

        return call

    def known_call(self, function: Function, slots: list[int], site: Binding, tail: bool) -> Node:
        machine, pending, shallow = self.machine, self.machine.pending, min(SHALLOW, self.machine.max_depth)
        arguments, end = _gather(slots), 1 + len(slots)
        if function is self.function and tail:
            own = self.code

            def again(frame: Frame) -> Value:
                frame[1:end] = arguments(frame)
                pending[0] = frame
                return own

            return again
        if function not in self.codes:
            return self.unknown_call(self.slot(function), slots, site, tail)
        code = self.codes[function]
        template = code.template

        def jump(frame: Frame) -> Value:
            pending[0] = [frame[0], *arguments(frame), *template]
            return code

        def call(frame: Frame) -> Value:
            if frame[0] >= shallow:
                machine.descend(frame[0], site.span)
            try:
                result = code.body([frame[0] + 1, *arguments(frame), *template])
                while type(result) is Code:
                    result = result.body(pending[0])
            except BaseException as stopped:
                raise _unwound(stopped, machine, site) from None
            return result

        return jump if tail else call

    def unknown_call(self, callee: int, slots: list[int], site: Binding, tail: bool) -> Node:
        machine, pending, shallow = self.machine, self.machine.pending, min(SHALLOW, self.machine.max_depth)
        arguments, enter = _gather(slots), machine.enter

        def call(frame: Frame) -> Value:
            if frame[0] >= shallow:
                machine.descend(frame[0], site.span)
            try:
                result = enter(frame[callee], arguments(frame), frame[0] + 1)
                while type(result) is Code:
                    result = result.body(pending[0])
            except BaseException as stopped:
                raise _unwound(stopped, machine, site) from None
            return result

        return (lambda frame: enter(frame[callee], arguments(frame), frame[0])) if tail else call

    def closure(self, function: Function, slots: list[int]) -> Node:
        arguments = _gather(slots)
        if function in self.codes:
            code = self.codes[function]
            return lambda frame: Closure(code, arguments(frame), code.template)
        local = self.slot(function)
        return lambda frame: Closure(frame[local].code, arguments(frame), frame[local].rest)

    def define(self, functions: Sequence[Function], bodies: Sequence[Block]) -> Node:
        """The closures are made first and filled afterwards, since they may capture each other."""
        group = [(self.bind(function), Code(len(function.parameters))) for function in functions]
        moves = []
        for (slot, code), function, body in zip(group, functions, bodies, strict=True):
            inner = _Compiler(self.program, self.machine, self.codes, self.tagged, function)
            inner.caught = self.caught
            inner.fill(code, body)
            moves += [(slot, inner.slots[named] - 1 - code.arity, self.slot(named)) for named in inner.captured]

        def define(frame: Frame) -> None:
            for slot, code in group:
                frame[slot] = Closure(code, (), code.template.copy())
            for slot, position, source in moves:
                frame[slot].rest[position] = frame[source]

        return define

    def match(self, binding: Binding, tags: Sequence[int | None], scrutinee: int, tail: bool) -> Node:
        """A case's slots are those of a whole value, tag included, so one assignment fills them."""
        cases = {}
        for tag, block in zip(tags, binding.blocks, strict=True):
            kept, start = len(self.taken), self.bind(c.Var("tag", INT), *block.parameters)
            fields = slice(start, start + 1 + len(block.parameters)) if block.parameters else None
            cases[tag] = (fields, self.block(block, tail))
            self.release(kept)
        type_ = binding.arguments[0].type
        table: Any = [
            cases.get(tag) or cases[None] for tag in range(len(self.program.variants[type_.name].constructors))
        ]
        if type_ == EXN:  # The REPL may declare more.
            table = defaultdict(lambda: cases[None], enumerate(table))

        def match(frame: Frame) -> Value:
            value = frame[scrutinee]
            fields, case = table[value[0]]
            if fields:
                frame[fields] = value
            return case(frame)

        return match

    def attempt(self, blocks: Sequence[Block], tail: bool) -> Node:
        body, returned, raised = blocks
        self.caught[raised.parameters[0]] = error = c.Var("error", EXN)
        work, result = self.block(body, tail=False), self.bind(*returned.parameters)
        exception = self.bind(*raised.parameters, error)
        return exceptions.try_node(work, result, self.block(returned, tail), exception, self.block(raised, tail))

    def loop(self, binding: Binding, slots: list[int]) -> Node:
        if isinstance(binding.operator, c.While):
            return loops.repeat(*[self.block(block, tail=False) for block in binding.blocks])
        index = self.bind(*binding.blocks[0].parameters)
        body = self.block(binding.blocks[0], tail=False)
        if isinstance(binding.operator, c.For):
            return loops.count(index, slots[0], slots[1], binding.operator.step, body)
        if isinstance(binding.operator, c.Loop):
            return loops.carry(index, slots[0], slots[1], binding.operator.step, slots[2:], body)
        return loops.generate(index, slots[0], body, binding.span)


def _unwound(stopped: BaseException, machine: Machine, call: Binding) -> BaseException:
    """An exception on its way out of a call. A traceback, even its context's, would keep millions of frames alive."""
    stopped.__context__ = None
    if isinstance(stopped, Error) and machine.reserve:  # Without that, memory has ended.
        vars(stopped).setdefault(PENDING, []).append(call)
    return machine.out_of_memory(call.span) if isinstance(stopped, MemoryError) else stopped.with_traceback(None)
