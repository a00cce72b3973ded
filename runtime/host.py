"""What a program and its caller in Python pass each other: ints and floats as 8-byte words, and strings beside them.

Only scalars and flat arrays of numbers cross, so no pass has to keep the layout of any other type. The caller generates
the Nablam code that builds its arguments from them and takes the result apart.
"""

from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from struct import Struct
from typing import Any

from nablam.lang.diagnostics import Fault
from nablam.runtime.values import Value

INT_WORD, FLOAT_WORD = Struct("q"), Struct("d")
EXHAUSTED = "this takes a value from a caller in Python, and none has passed one"


class Host:
    """One side of a call. It takes from `words`, `strings` and `blocks`, and gives to `given` and `given_strings`.

    A block is a flat, contiguous NumPy array of words, which is not empty. A program takes it in pieces, such as the
    rows of a matrix, and so copies it only once.
    """

    __slots__ = ("block", "blocks", "given", "given_strings", "keys", "position", "strings", "used", "words")

    def __init__(self, words: Any = b"", strings: Iterable[str] = (), blocks: Sequence[Any] = ()) -> None:
        self.words, self.position, self.strings = words, 0, iter(strings)
        self.blocks, self.block, self.used = [*blocks], 0, 0
        self.given: Any = bytearray()
        self.given_strings: list[str] = []
        self.keys: dict[str, list[Any]] = {}  # How the caller has spelled the labels of each type of record.

    def take(self, word: Struct) -> Value:
        if self.position >= len(self.words):
            raise Fault(EXHAUSTED)
        self.position += word.size
        return word.unpack_from(self.words, self.position - word.size)[0]

    def take_string(self) -> str:
        for string in self.strings:
            return string
        raise Fault(EXHAUSTED)

    def take_items(self, count: int) -> list[Value]:
        if not count:
            return []
        if self.block >= len(self.blocks) or not 0 < count <= len(self.blocks[self.block]) - self.used:
            raise Fault(EXHAUSTED)
        items: list[Value] = self.blocks[self.block][self.used : self.used + count].tolist()
        self.used += count
        if self.used == len(self.blocks[self.block]):
            self.block, self.used = self.block + 1, 0
        return items


# What each primitive does with the host and its operand.
OPERATIONS: Mapping[str, Callable[[Host, Any], Value]] = {
    "_take_int": lambda host, _: host.take(INT_WORD),
    "_take_float": lambda host, _: host.take(FLOAT_WORD),
    "_take_string": lambda host, _: host.take_string(),
    "_take_ints": Host.take_items,
    "_take_floats": Host.take_items,
    "_give_int": lambda host, n: host.given.extend(INT_WORD.pack(n)),
    "_give_float": lambda host, x: host.given.extend(FLOAT_WORD.pack(x)),
    "_give_string": lambda host, text: host.given_strings.append(text),
    "_give_ints": lambda host, items: host.given.extend(array("q", items).tobytes()),
    "_give_floats": lambda host, items: host.given.extend(array("d", items).tobytes()),
}
