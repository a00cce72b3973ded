"""What a program and its caller in Python pass each other: ints and floats as 8-byte words, and strings beside them.

Only scalars cross, so no pass has to keep the layout of any other type. The caller generates the Nablam code that
builds its arguments from them and takes the result apart.
"""

from collections.abc import Iterable
from struct import Struct

from nablam.lang.diagnostics import Fault
from nablam.runtime.values import Value

INT_WORD, FLOAT_WORD = Struct("q"), Struct("d")
EXHAUSTED = "this takes a value from a caller in Python, and none has passed one"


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
