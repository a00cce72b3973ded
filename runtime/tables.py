"""`read_csv`: a table of numbers from a file."""

import csv
import io
import re

from nablam.lang.diagnostics import Fault
from nablam.lang.literals import quote, read_float
from nablam.lang.parse.sources import Unreadable, read_text

_OTHER_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_MISSING = re.compile(r"(?i)|[-?.]|n/?a|null|none|#[a-z/0]+[!?]|#n/a")
_STARTS_AS_NUMBER = re.compile(r"[-+]?\.?\d")
_COMMAS_INSIDE_NUMBERS = {
    "decimal commas": re.compile(r"[-+]?(\d+|\d{1,3}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?"),
    "marks of thousands": re.compile(r"[-+]?(\d+|\d{1,3}(,\d{3})+)(\.\d+)?"),
}


def read_csv(path: str) -> list[list[float]]:
    """The rows of numbers, all of one length. Empty rows are skipped, and so are headings above the first row."""
    lines, rows = _read_rows(path)
    start = _count_headings(rows)
    if start == len(rows):
        raise Fault(f"{path} has no row of numbers")
    if start and len(rows[start - 1]) == 1 and (commas := _commas_as_one_column(rows[start:])):
        raise Fault(
            f"{path}, line {lines[start]}: the heading names one column, so the commas may be {commas}; "
            "write numbers with no comma inside, or name each column"
        )
    width = max(map(_width, rows[start:]))
    if start and len(rows[start]) > width:  # Commas at the end are padding, unless the heading names those columns.
        width = max(width, min(_width(rows[start - 1]), len(rows[start])))
    table = []
    for line, cells in zip(lines[start:], rows[start:], strict=True):
        numbers = [_number(cell) for cell in cells[:width]]
        if None in numbers:
            column = numbers.index(None)
            raise Fault(f"{path}, line {line}, column {column + 1}: {_complaint(cells[column])}")
        table.append([number for number in numbers if number is not None])
    for line, row in zip(lines[start:], table, strict=True):
        if len(row) < width:
            longest = lines[start + [len(other) for other in table].index(width)]
            raise Fault(f"{path}, line {line}, column {len(row) + 1}: no cell here, but line {longest} has {width}")
    return table


def _read_rows(path: str) -> tuple[list[int], list[list[str]]]:
    """The rows that are not empty, and the line of each."""
    try:
        reader = csv.reader(io.StringIO(read_text(path)), skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if "".join(cells).strip()]
    except Unreadable as failure:
        raise Fault(str(failure)) from None
    except csv.Error as failure:
        raise Fault(f"{path}, line {reader.line_num}: {failure}; is a quote left open?") from None
    return [line for line, _ in rows], [cells for _, cells in rows]


def _count_headings(rows: list[list[str]]) -> int:
    """Go down to the first row that starts with a number, then back up over damaged rows, so that none is lost."""
    start = next((i for i, cells in enumerate(rows) if _number(cells[0]) is not None), len(rows))
    while start and _is_damaged(rows[start - 1], rows[start - 2] if start > 1 else []):
        start -= 1
    return start


def _is_damaged(cells: list[str], above: list[str]) -> bool:
    """A heading needs a word. It may hold numbers too (`dose,10,20`), but not under a row that is as wide."""
    has_number = any(_STARTS_AS_NUMBER.match(cell) for cell in cells)
    return not any(map(_is_word, cells)) or (has_number and _width(above) >= _width(cells))


def _commas_as_one_column(rows: list[list[str]]) -> str | None:
    """What the commas are if each row also reads as one number, which a spreadsheet saves without quotes."""
    if max(map(len, rows)) > 1:
        for name, number in _COMMAS_INSIDE_NUMBERS.items():
            if all(number.fullmatch(",".join(cells)) for cells in rows):
                return name
    return None


def _is_word(cell: str) -> bool:
    if _MISSING.fullmatch(cell) or _number(cell) is not None:
        return False
    return not re.search(r"\d", cell) or bool(re.search(r"[^\W\d_]", re.sub(r"(?<=[\d.])[eE]", "", cell)))


def _number(cell: str) -> float | None:
    return None if "_" in cell else read_float(cell)


def _width(cells: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


def _complaint(cell: str) -> str:
    if not cell:
        return "the cell is empty"
    complaint = f"{quote(cell[:40])} is not a number"
    for separator, name in _OTHER_SEPARATORS.items():
        if re.search(rf'\d *{re.escape(separator)} *"?[-+.]?\d', cell):
            return f"{complaint}: separate the columns by commas, not by {name}, and write decimal points"
    if re.fullmatch(r"[-+]?[\d.]+(,\d+)+(\.\d*)?([eE][-+]?\d+)?", cell):
        return f"{complaint}: write a decimal point, and no comma inside a number"
    return complaint
