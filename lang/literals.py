"""The text of numbers and strings, read and written."""

import re

from nablam.lang.core import Scalar
from nablam.lang.diagnostics import Fault

SMALLEST_INT, LARGEST_INT = -(2**63), 2**63 - 1

_ESCAPED = {"\\": "\\", '"': '"', "n": "\n", "t": "\t", "r": "\r", "b": "\b"}
_ESCAPE = re.compile(r"\\(?:([0-9]{3})|x([0-9a-fA-F]{2})|u\{([0-9a-fA-F]{1,6})\}|(\n[ \t]*)|(.))", re.DOTALL)
_QUOTED = {code: f"\\{code:03}" for code in (*range(32), 127)} | {ord(c): f"\\{e}" for e, c in _ESCAPED.items()}
_LEADING_UNDERSCORE = re.compile(r"[-+]?(0[xob])?_|[-+]?0_+[xob]")
_INT = re.compile(r"([-+]?)(?:0*([0-9]{1,19})|(0x0*[0-9a-f]{1,16}|0o0*[0-7]{1,22}|0b0*[01]{1,64}))")
_FLOAT = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)")


def quote(text: str) -> str:
    return f'"{text.translate(_QUOTED)}"'


def quote_char(code: int) -> str:
    return {"'": "'\\''", '"': "'\"'"}.get(chr(code)) or f"'{chr(code).translate(_QUOTED)}'"


def unquote(literal: str, codes: int = 128) -> str:
    """The text of a string or a character. An escape by its number must be below `codes`."""

    def character(escape: re.Match[str]) -> str:
        decimal, byte, point, line_break, letter = escape.groups()
        if line_break or letter in ("'", " "):
            return letter or ""
        if letter in _ESCAPED:
            return _ESCAPED[letter]
        if not letter:
            code = int(decimal) if decimal else int(byte or point, 16)
            if code < codes or (point and code < 0x110000 and not 0xD800 <= code < 0xE000):
                return chr(code)
        raise Fault(f"`{escape[0]}` is not an escape: a backslash is `\\\\`, and any character `\\u{{3b8}}`")

    return _ESCAPE.sub(character, literal[1:-1])


def read_int(text: str) -> int | None:
    """The int that `text` spells in the syntax of a literal, with a sign, if it fits."""
    found = _INT.fullmatch(text.replace("_", "").lower())
    if not found or _LEADING_UNDERSCORE.match(text.lower()):
        return None
    value = int(found[1] + found[2]) if found[2] else int(found[1] + found[3], 0)
    return value if SMALLEST_INT <= value <= LARGEST_INT else None


def read_float(text: str) -> float | None:
    """As in OCaml, an underscore may stand anywhere in a float, though in an int only after a digit."""
    text = text.strip().replace("_", "").lower()
    return float(text) if _FLOAT.fullmatch(text) else None


def show_scalar(value: Scalar) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return quote(value)
    return "()" if value is None else repr(value)
