"""One conversion of `Printf`, such as `%05d` or `%-10.3e`, as C and OCaml write it."""

import math
import re

from nablam.lang.diagnostics import Fault
from nablam.lang.literals import quote

WIDEST = 1_000_000
_CONVERSION = re.compile(r"%([-+ #0]*)([0-9]{0,7})(?:\.([0-9]{0,7}))?([a-zA-Z])")


def convert_int(conversion: str, n: int) -> str:
    flags, width, precision, kind = _parts(conversion, "diuxXo")
    digits = format(abs(n) if kind in "di" else n % 2**64, "d" if kind in "diu" else kind)
    if precision is not None:
        digits, flags = digits.lstrip("0").zfill(precision), flags.replace("0", "")
    if "#" in flags and kind in "diu":
        digits = re.sub(r"(?<=\d)(?=(\d{3})+$)", "_", digits)
    if kind in "di":
        return _pad(_sign(n < 0, flags), digits, flags, width)
    prefix = {"x": "0x", "X": "0X", "o": "0"}.get(kind, "") if "#" in flags and n else ""
    return _pad(prefix, digits, flags, width)


def convert_float(conversion: str, x: float) -> str:
    flags, width, precision, kind = _parts(conversion, "feEgGFh")
    sign = _sign(math.copysign(1.0, x) < 0 and x == x, flags)
    if not math.isfinite(x):
        word = "nan" if x != x else "infinity" if kind in "Fh" else "inf"
        sign = "neg_" if kind == "F" and x < 0 else sign
        return _pad(sign, word.upper() if kind in "EG" else word, flags.replace("0", ""), width)
    if kind == "h":
        digits = re.sub(r"\.?0*p", "p", abs(x).hex()) if x else "0x0p+0"
    elif kind == "F":
        digits = format(abs(x), f".{12 if precision is None else precision}g")
        digits += "." * digits.isdigit()
    else:
        digits = format(abs(x), f"{'#' * ('#' in flags)}.{6 if precision is None else precision}{kind}")
    return _pad(sign, digits, flags, width)


def _parts(conversion: str, kinds: str) -> tuple[str, int, int | None, str]:
    found = _CONVERSION.fullmatch(conversion)
    if not found or found[4] not in kinds or max(int(found[2] or 0), int(found[3] or 0)) > WIDEST:
        raise Fault(f"{quote(conversion)} is no conversion of this number with a width up to {WIDEST:,}")
    return found[1], int(found[2] or 0), None if found[3] is None else int(found[3] or 0), found[4]


def _sign(is_negative: bool, flags: str) -> str:
    return "-" if is_negative else "+" if "+" in flags else " " * (" " in flags)


def _pad(prefix: str, digits: str, flags: str, width: int) -> str:
    if "-" in flags:
        return (prefix + digits).ljust(width)
    return prefix + digits.rjust(width - len(prefix), "0") if "0" in flags else (prefix + digits).rjust(width)
