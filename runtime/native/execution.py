"""Running a compiled program, and serving it: input, output and every error message are the interpreter's own."""

import ctypes
import signal
import struct
import threading
import weakref
from array import array
from ctypes import c_char_p, c_int, c_int64, c_void_p, memmove, string_at

from nablam.lang.core import Binding, Prim, Program
from nablam.lang.diagnostics import NOWHERE, Error, Span
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.primitives.blas import on_matrices
from nablam.lang.types import FLOAT, STRING, UNIT, Type
from nablam.runtime import memory
from nablam.runtime.calls import add_calls
from nablam.runtime.host import EXHAUSTED, FLOAT_WORD, INT_WORD
from nablam.runtime.machine import Machine
from nablam.runtime.native.build import load
from nablam.runtime.native.emit import Translation, translate
from nablam.runtime.operations import checked_size, primitive_node
from nablam.runtime.values import Node, Value

# As in nablam.h.
DONE, PRIMITIVE, OUT_OF_BOUNDS, BAD_SIZE, TOO_DEEP, NO_STACK, NO_MEMORY, NO_WORDS, INTERRUPTED, NO_START = range(10)
STACK_FOR_A_CALL, LEAST_STACK = 2**12, 2**28  # Bytes of address space, which cost nothing until they are used.
_BYTES = ctypes.c_char * 2**40  # One type for blocks of any size, since ctypes keeps each that it makes.
MOST_COPIED = 2**12  # Words of a result.
ARRAY_HEAD, STRING_HEAD = 16, 32  # Bytes before the items.
_SPARE_STACK = c_void_p()  # Where a run leaves its stack for the next one, of whichever program.


class _Run(ctypes.Structure):
    _fields_ = (
        *[(name, c_int64) for name in ("why", "at")],
        ("words", c_int64 * 4),
        *[(name, c_int64) for name in ("float_ops", "refs", "least_room", "held", "interrupted")],
        *[(name, c_int64) for name in ("taken", "taken_end", "given", "given_count", "given_limit", "blocks", "calls")],
    )


class Execution:
    """The last stage of a program, compiled. Each call runs it afresh, without the GIL, on one thread at a time.

    After a call, `left` is the bytes that the run still held. Without pools, only cycles count in it.
    """

    def __init__(self, program: Program | Translation, machine: Machine) -> None:
        if isinstance(program, Program):
            program = translate(program, machine.counts is not None, machine.trap_nan)
        source, self.places, self.shapes, recursive, self.program = program
        self.machine, self.room, self.left = machine, min(machine.max_depth, 2**36), 0
        self.matrix: Value = None  # The last result of the BLAS, which the run has yet to copy.
        self.nodes: dict[Binding, Node] = {}
        self.library = library = load(source)
        library.create.argtypes, library.create.restype = (c_int64, c_int64, c_int64, c_void_p), c_void_p
        library.start.argtypes = (c_void_p, c_int, c_char_p, c_int64)
        library.make_array.argtypes, library.make_array.restype = (c_void_p, c_int, c_int64), c_void_p
        stack = min(LEAST_STACK + STACK_FOR_A_CALL * self.room, memory.total() // 4) if recursive else 0
        self.handle = c_void_p(library.create(self.room, stack, memory.heap(), ctypes.byref(_SPARE_STACK)))
        if not self.handle.value:
            raise machine.out_of_memory(NOWHERE)
        self.state = _Run.from_address(self.handle.value)
        weakref.finalize(self, library.dispose, self.handle).atexit = False  # A daemon thread may still be in it.

    def __call__(self) -> None:
        library, handle, state, machine = self.library, self.handle, self.state, self.machine
        on_main_thread = threading.current_thread() is threading.main_thread()
        words = bytes(machine.host.words)
        blocks = array("q", [n for block in machine.host.blocks for n in (block.ctypes.data, len(block))] + [0, 0])
        state.blocks = blocks.buffer_info()[0]
        try:
            why = library.start(handle, on_main_thread, words, len(words))
            if why == NO_START:
                raise machine.out_of_memory(NOWHERE)
            while why != DONE or state.interrupted:
                if state.interrupted:
                    state.interrupted = False
                    signal.raise_signal(signal.SIGINT)  # Python's own handler ends the run, if it raises.
                    continue
                if why != INTERRUPTED:
                    room, number = divmod(state.at, 2**26)
                    try:
                        self._serve(why, self.places[number])
                    except Error as error:
                        raise add_calls(error, self.program, self._pending(room)) from None
                why = library.resume(handle, on_main_thread)
            machine.host.given = self._given()
        finally:
            self.left, self.matrix = state.held, None
            library.clear(handle)
            if (counts := machine.counts) is not None:
                counts.update(float_ops=state.float_ops, refs=state.refs)
                counts["peak_depth"] = max(counts["peak_depth"], self.room - state.least_room)

    def free_spares(self) -> None:
        """Give back the stack and the blocks that the last run of any program has left for the next."""
        self.library.free_spares(self.handle)

    def _pending(self, room: int) -> list[Binding]:
        """The calls that have not returned, innermost first."""
        numbers = array("i", string_at(self.state.calls - 4 * self.room, 4 * (self.room - room)))
        return [self.places[number] for number in reversed(numbers)]

    def _given(self) -> bytearray | memoryview:
        """Many words are taken over where they lie, and freed with the last view of them."""
        state = self.state
        if state.given_count <= MOST_COPIED or state.given_limit > 4 * state.given_count:
            return bytearray(string_at(state.given, 8 * state.given_count))
        owner = _BYTES.from_address(state.given)
        weakref.finalize(owner, self.library.free_given, c_void_p(state.given)).atexit = False
        state.given = state.given_limit = 0
        return memoryview(owner).cast("B")[: 8 * state.given_count]

    def _serve(self, why: int, binding: Binding) -> None:
        """Run a primitive for the program, or raise its error."""
        words, span = self.state.words, binding.span
        if why == PRIMITIVE and binding.operator == Prim("_blas"):
            self.matrix = result = on_matrices(_read(words[0], STRING), _matrix(words[1]), _matrix(words[2]))
            words[:3] = (0, 0, 0) if result is None else (result.ctypes.data, *result.shape)
            return
        if why == PRIMITIVE:
            operands = [_read(words[i], argument.type) for i, argument in enumerate(binding.arguments)]
            words[0] = self._word(self._apply(binding, operands), binding.target.type, span)
            return
        if why == NO_WORDS:
            raise Error("runtime", EXHAUSTED, span)
        if why == BAD_SIZE:
            checked_size(words[0], span)
        if why == OUT_OF_BOUNDS:  # A range stands in for the array: only its length matters.
            self._apply(binding, [range(words[1]), words[0], None])
        if why == TOO_DEEP:
            raise self.machine.too_deep(span)
        if why == NO_STACK:
            raise Error("runtime", "the recursion is too deep for this machine's memory", span)
        raise self.machine.out_of_memory(span)

    def _apply(self, binding: Binding, operands: list[Value]) -> Value:
        assert isinstance(binding.operator, Prim)
        if binding not in self.nodes:
            row, slots = PRIMITIVES[binding.operator.name], range(1, 1 + len(operands))
            self.nodes[binding] = primitive_node(row, slots, binding.span, self.machine, on_tagged=False)
        return self.nodes[binding]([0, *operands])

    def _word(self, value: Value, type_: Type, span: Span) -> int:
        if type_ == FLOAT:
            return int(INT_WORD.unpack(FLOAT_WORD.pack(value))[0])
        if type_ == STRING:
            data = value.encode(errors="surrogatepass")
        elif type_.name != "array":
            return 0 if type_ == UNIT else int(value)
        elif type_.arguments == (FLOAT,):
            data = struct.pack(f"{len(value)}d", *value)
        else:
            data = struct.pack(f"{len(value)}q", *[self._word(item, type_.arguments[0], span) for item in value])
        address: int = self.library.make_array(self.handle, self.shapes[type_], len(data if type_ == STRING else value))
        if not address:
            raise self.machine.out_of_memory(span)
        memmove(address + (STRING_HEAD if type_ == STRING else ARRAY_HEAD), data, len(data))
        return address


def _matrix(address: int) -> Value:
    """A view of what blas.c has packed."""
    import numpy

    rows, columns = (c_int64 * 2).from_address(address)
    return numpy.frombuffer(memoryview(_BYTES.from_address(address + 64)), float, rows * columns).reshape(rows, columns)


def _read(word: int, type_: Type) -> Value:
    if type_ == STRING or type_.name == "array":
        address = word & -2
        length = c_int64.from_address(address + 8).value
        if type_ == STRING:
            return string_at(address + STRING_HEAD, length).decode(errors="surrogatepass")
        return [_read(item, type_.arguments[0]) for item in (c_int64 * length).from_address(address + ARRAY_HEAD)]
    return FLOAT_WORD.unpack(INT_WORD.pack(word))[0] if type_ == FLOAT else None if type_ == UNIT else word
