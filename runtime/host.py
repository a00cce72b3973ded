"""What a program and its caller in Python pass each other: ints and floats as 8-byte words, and strings beside them.

Only scalars cross, so no pass has to keep the layout of any other type. The caller generates the Nablam code that
builds its arguments from them and takes the result apart.
"""

from collections.abc import Callable, Iterable, Mapping
from struct import Struct

from nablam.lang.core import Binding, Prim, Program
from nablam.lang.diagnostics import Error, Fault
from nablam.runtime import interpreter
from nablam.runtime.machine import Machine
from nablam.runtime.values import Frame, Node, Value

INT_WORD, FLOAT_WORD = Struct("q"), Struct("d")
EXHAUSTED = "the caller has passed no more values"


class Host:
    """One side of a call. It takes from `words` and `strings`, and gives to `given` and `given_strings`."""

    __slots__ = ("given", "given_strings", "position", "strings", "words")

    def __init__(self, words: bytes | bytearray = b"", strings: Iterable[str] = ()) -> None:
        self.words, self.position, self.strings = words, 0, iter(strings)
        self.given = bytearray()
        self.given_strings: list[str] = []

    def take(self, word: Struct) -> Value:
        if self.position >= len(self.words):
            raise Fault(EXHAUSTED)
        self.position += word.size
        return word.unpack_from(self.words, self.position - word.size)[0]

    def take_string(self) -> str:
        for string in self.strings:
            return string
        raise Fault(EXHAUSTED)


OPERATIONS: Mapping[str, Callable[[Host, Value], Value]] = {
    "_take_int": lambda host, _: host.take(INT_WORD),
    "_take_float": lambda host, _: host.take(FLOAT_WORD),
    "_take_string": lambda host, _: host.take_string(),
    "_give_int": lambda host, n: host.given.extend(INT_WORD.pack(n)),
    "_give_float": lambda host, x: host.given.extend(FLOAT_WORD.pack(x)),
    "_give_string": lambda host, text: host.given_strings.append(text),
}

Entry = Callable[[Host], None]


def prepare(program: Program, machine: Machine) -> Entry:
    """A final program on the interpreter, to be run any number of times, by one thread at a time."""
    current = [Host()]

    class Crossing(interpreter.Compiler):
        def node(self, binding: Binding, tail: bool) -> Node:
            if not isinstance(binding.operator, Prim) or binding.operator.name not in OPERATIONS:
                return super().node(binding, tail)
            operation, slot = OPERATIONS[binding.operator.name], self.slot(binding.arguments[0])

            def cross(frame: Frame) -> Value:
                try:
                    return operation(current[0], frame[slot])
                except Fault as fault:
                    raise Error("runtime", str(fault), binding.span) from None

            return cross

    main = interpreter.prepare(program, machine, False, Crossing)

    def run(host: Host) -> None:
        current[0] = host
        main()

    return run
