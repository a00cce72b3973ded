"""`read_csv`: a table of numbers from a file."""

import csv
import io
import re

from nablam.lang.diagnostics import Fault
from nablam.lang.literals import quote, read_float
from nablam.lang.sources import Unreadable, read_text

_OTHER_SEPARATORS = {";": "semicolons", "\t": "tabs", " ": "spaces", "|": "bars"}


def read_csv(path: str) -> list[list[float]]:
    """The rows of numbers. Empty rows are skipped, and so is a row without a number above the first row with one."""
    try:
        reader = csv.reader(io.StringIO(read_text(path)), skipinitialspace=True)
        rows = [(reader.line_num, cells) for cells in reader if any(cell.strip() for cell in cells)]
    except (Unreadable, csv.Error) as failure:
        raise Fault(str(failure) if isinstance(failure, Unreadable) else f"cannot read {path}: {failure}") from None
    # A spreadsheet pads every row to its widest, which may be a title's.
    width = max((max(i for i, cell in enumerate(cells) if cell.strip()) + 1 for _, cells in rows), default=0)
    table: list[list[float]] = []
    for line, cells in rows:
        numbers = [None if "_" in cell else read_float(cell) for cell in cells[:width]]
        if not table and _is_heading(cells[:width], numbers):
            continue
        if None in numbers:
            column = numbers.index(None)
            raise Fault(f"{path}, line {line}, column {column + 1}: {_complaint(cells[column].strip())}")
        table.append([number for number in numbers if number is not None])
    if not table:
        raise Fault(f"{path} has no row of numbers")
    return table


def _is_heading(cells: list[str], numbers: list[float | None]) -> bool:
    """A heading has a word in it. A row of numbers with a gap or a wrong separator is a damaged row, not a heading."""
    words = [cell for cell, number in zip(cells, numbers, strict=True) if number is None and _has_word(cell)]
    return bool(words) and not (numbers[0] is not None and len(words) * 2 <= len(cells))


def _has_word(cell: str) -> bool:
    return re.search(r"[^\W\d]", re.sub(r"(?<=[\d.])[eE](?=[-+]?\d)", "", cell)) is not None or not re.search(
        r"\d|^\s*$", cell
    )


def _complaint(cell: str) -> str:
    if not cell:
        return "the cell is empty"
    for separator, name in _OTHER_SEPARATORS.items():
        if re.search(rf"\d *{re.escape(separator)} *[-+.\d]", cell):
            return f"{quote(cell[:40])} is not a number: the columns are separated by {name}, and must be by commas"
    if re.fullmatch(r"[-+]?[\d.]+(,\d+)+(\.\d*)?([eE][-+]?\d+)?", cell):
        return f"{quote(cell[:40])} is not a number: write a decimal point, and no comma inside a number"
    return f"{quote(cell[:40])} is not a number"
