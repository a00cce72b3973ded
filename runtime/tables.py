"""Tables of numbers in text files, as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from nablam.lang.diagnostics import Fault
from nablam.lang.literals import quote, read_float

Warn = Callable[[str], object]

_TOP = 1000  # The rows in which to look for the heading and the separator.
_MISSING = re.compile(r"(?i)|[-?.–—]|n/?a|null|none|#[a-z/0]+[!?]|#n/a")
_UNMEASURED = re.compile(r"(?i)n\.?[/ ]?[da]\.?|[<>] ?[a-z]+|b[dl]l|missing")
_STARTS_AS_NUMBER = re.compile(r"[-+]?\.?\d(?!/[^\W\d])")  # `1/s` is a unit.
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_COMMAS_INSIDE_NUMBERS = {
    "decimal commas": re.compile(r"[-+]?(\d+|\d{1,3}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?"),
    "marks of thousands": re.compile(r"[-+]?(\d+|\d{1,3}(,\d{3})+)(\.\d+)?"),
}


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Empty cells at the end are padding."""
        return max((i + 1 for i, cell in enumerate(self.cells) if cell), default=0)


class Sheet:
    """The rows of a file that are not empty, split by the separator that finds the most names, and then numbers."""

    def __init__(self, path: str, text: str, names: Sequence[str] = ()) -> None:
        def merit(separator: str) -> tuple[int, int, bool]:
            rows = splits[separator][0]
            found = max((_count_names(row, names) for row in _top(rows)), default=0)
            return found, (count := _count_numbers(rows)), separator == "," and not count

        self.path = path
        if "\0" in text:
            raise Fault(f"cannot read {path}: it is not UTF-8 text; save it as CSV, in UTF-8")
        splits = {separator: _split(text, separator) for separator in "\t;," if separator in text + ","}
        self.separator = max(splits, key=merit) if len(splits) > 1 else ","
        self.rows, open_quote = splits[self.separator]
        if open_quote:
            raise Fault(f"{path}, line {open_quote}: a cell runs on too far; is a quote left open?")

    @classmethod
    def read(cls, path: str, names: Sequence[str] = ()) -> "Sheet":
        """A byte that is not UTF-8, such as the `°` of Windows, can only be in text, and is no reason to stop."""
        try:
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                return cls(path, file.read(), names)
        except (OSError, ValueError) as failure:
            raise Fault(f"cannot read {path}: {getattr(failure, 'strerror', failure)}") from None

    def fault(self, row: Row, column: int, complaint: str) -> Fault:
        return Fault(f"{self.path}, line {row.line}, column {column + 1}: {complaint}")

    def fit_under(self, heading: Row, width: int, body: list[Row]) -> None:
        for row in body:
            if row.width > width:
                complaint = f"the row has {row.width} cells, but the heading on line {heading.line} has {width}"
                hint = "; a number may have no comma inside" * (self.separator == ",")
                raise self.fault(row, width, complaint + hint)

    def report(self, heading: Row, skipped: list[Row], warn: Warn) -> None:
        if skipped:
            lines = [str(row.line) for row in skipped]
            where = f"lines {', '.join(lines)}" if len(lines) <= 20 else f"lines {lines[0]} to {lines[-1]}"
            text = quote(self.separator.join(skipped[0].cells)[:40])
            where = where if lines[1:] else f"line {lines[0]}"
            warn(f"{self.path}, {where}: skipped below the heading on line {heading.line}, with no numbers: {text}")

    def numbers(self, body: list[Row], columns: Sequence[int], missing_is_nan: bool = False) -> list[list[float]]:
        def number(row: Row, column: int) -> float:
            cell = row.cells[column] if column < len(row.cells) else ""
            value = _number(cell) if has_commas or "," not in cell else None
            if value is None and not (missing_is_nan and _is_absent(cell)):
                raise self.fault(row, column, _complaint(cell))
            return math.nan if value is None else value

        has_commas = self.separator != ","
        if has_commas:
            self._check_marks(body, columns)
        return [[number(row, column) for column in columns] for row in body]

    def _check_marks(self, body: list[Row], columns: Sequence[int]) -> None:
        """`1,200` and `1.200` may have a mark of thousands. The other numbers tell, or else the separator."""
        marked = [(row, i, cell) for row in body for i, cell in enumerate(row.cells) if _number(cell) is not None]
        sure = {
            "," if "," in c else "." for _, _, c in marked if re.search("[.,]", c) and not _MAYBE_THOUSANDS.fullmatch(c)
        }
        sure = sure or {"," if self.separator == ";" else "."}
        for row, column, cell in marked:
            if column in columns and _MAYBE_THOUSANDS.fullmatch(cell) and sure != {cell[-4]}:
                complaint = f"the mark in {quote(cell)} may be one of thousands or of decimals"
                raise self.fault(row, column, f"{complaint}; write no marks of thousands, or one more decimal")


def read_csv(path: str, warn: Warn) -> list[list[float]]:
    """The rows of numbers, all of one length."""
    return _all_columns(Sheet.read(path), warn)


def read_table(path: str, names: list[str], missing_is_nan: bool, warn: Warn) -> list[list[float]]:
    """The rows of the named columns."""
    return _named_columns(Sheet.read(path, names), names, missing_is_nan, warn)


def has_column(path: str, name: str) -> bool:
    return any(_places(row, name) for row in _top(Sheet.read(path, [name]).rows))


def write_table(path: str, names: list[str], rows: list[list[str]]) -> None:
    """The file is touched only if both readers would get its numbers back."""
    for index, row in enumerate(rows):
        if len(row) != len(names):
            raise Fault(f"row {index} has {len(row)} numbers, but the heading names {len(names)} columns")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(names)
    trial = Sheet(path, text.getvalue() + ",".join("0" * len(names)), names)
    try:
        fits = _named_columns(trial, names, False, print) == _all_columns(trial, print) == [[0.0] * len(names)]
    except Fault:
        fits = False
    if not fits:
        raise Fault("the table would not read back: each column needs a name of its own, and the first a word")
    try:
        with open(path, "w", encoding="utf-8", newline="") as file:
            file.writelines([text.getvalue(), *[",".join(row) + "\n" for row in rows]])
    except (OSError, ValueError) as failure:
        raise Fault(f"cannot write {path}: {getattr(failure, 'strerror', failure)}") from None


def _all_columns(sheet: Sheet, warn: Warn) -> list[list[float]]:
    start = _count_headings(sheet.rows)
    above, body = sheet.rows[:start], sheet.rows[start:]
    if not body:
        raise Fault(f"{sheet.path} has no row of numbers")
    width = max(row.width for row in body)
    if above:
        _check_one_column(sheet, above[-1], body)
        # Of the rows above, the heading is the first that is as wide as the numbers. One lone cell is a title.
        usual = sorted(row.width for row in body)[len(body) // 2]
        fitting = [row for row in above if row.width == usual and not row.cells[0].startswith("#")]
        wide = [row for row in above if row.width > 1]
        heading = fitting[0] if fitting else max(reversed(above), key=lambda row: row.width)
        if wide:
            sheet.fit_under(wide[-1], len(wide[-1].cells), body)
            sheet.fit_under(heading, heading.width, body)
        sheet.report(heading, above[above.index(heading) + 1 :], warn)
        width = max(width, min(heading.width, len(body[0].cells)))  # A column with a name is no padding.
    for row in body:
        if len(row.cells) < width:
            sheet.numbers([row], range(len(row.cells)))
            longest = next(other for other in body if len(other.cells) >= width)
            raise sheet.fault(row, len(row.cells), f"no cell here, but line {longest.line} has {width}")
    return sheet.numbers(body, range(width))


def _named_columns(sheet: Sheet, names: list[str], missing_is_nan: bool, warn: Warn) -> list[list[float]]:
    def holds_no_data(row: Row) -> bool:
        """A row of units, or one in which nothing was measured."""
        wanted = [cell for column, cell in enumerate(row.cells) if column in columns]
        has_word = any(_is_word(cell) and not _is_absent(cell) for cell in wanted)
        unmeasured = not missing_is_nan and all(_UNMEASURED.fullmatch(cell) for cell in row.cells if cell)
        return (
            unmeasured
            or (_is_dashes(row) and not missing_is_nan)
            or (has_word and not any(_is_numeric(cell) for cell in row.cells))
        )

    if not sheet.rows:
        raise Fault(f"{sheet.path} is empty")
    heading = max(_top(sheet.rows), key=lambda row: (_count_names(row, names), row.width))
    columns = []
    for name in names:
        places = _places(heading, name)
        if len(places) > 1:
            raise sheet.fault(heading, places[1], f"this and column {places[0] + 1} are both named {quote(name)}")
        if not places:
            others = ", ".join([quote(cell[:40]) for cell in heading.cells[:20] if cell])
            raise Fault(f"{sheet.path} has no column {quote(name)}: line {heading.line} has {others}")
        columns += places
    below = sheet.rows[sheet.rows.index(heading) + 1 :]
    start = next((i for i, row in enumerate(below) if not holds_no_data(row)), 0)
    sheet.fit_under(heading, heading.width, below[start:])
    sheet.report(heading, below[:start], warn)
    return sheet.numbers(below[start:], columns, missing_is_nan)


def _split(text: str, separator: str) -> tuple[list[Row], int]:
    """The rows, up to the line of a quote that is left open. That line is 0 if there is none."""
    lines, rows, done = io.StringIO(text).readlines(), [], 0
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    reader = parse(lines)
    try:
        for cells in reader:
            if reader.line_num > done + 1:  # A stray quote would swallow the rows down to the next one.
                next(parse(lines[done : reader.line_num], strict=True))
            done = reader.line_num
            if "".join(cells).strip():
                rows.append(Row(done, [cell.strip() for cell in cells]))
    except csv.Error:
        return rows, done + 1
    return rows, 0


def _top(rows: list[Row]) -> list[Row]:
    """The rows that may be the heading: down to the first that has only numbers."""
    ends = (i for i, row in enumerate(rows[:_TOP]) if all(_number(cell) is not None for cell in row.cells[: row.width]))
    return rows[: next(ends, _TOP) + 1]


def _places(row: Row, name: str) -> list[int]:
    """The cells that spell the name: exactly, or else in any case, or else with a unit in brackets after it."""

    def loose(text: str) -> str:
        return " ".join(text.casefold().split())

    # A letter outside ASCII may have been saved as a byte that is not UTF-8.
    letters = "".join([re.escape(c) if c.isascii() else f"[{c}\ufffd]" for c in loose(name)])
    for test in (
        lambda cell: cell == name,
        lambda cell: re.fullmatch(letters, loose(cell)),
        lambda cell: re.fullmatch(letters + r" ?(\(.*\)|\[.*\])", loose(cell)),
    ):
        if places := [column for column, cell in enumerate(row.cells) if cell and test(cell)]:
            return places
    return []


def _count_names(row: Row, names: Sequence[str]) -> int:
    return sum(bool(_places(row, name)) for name in names)


def _count_numbers(rows: list[Row]) -> int:
    return sum(_number(cell) is not None for row in rows[:_TOP] if len(row.cells) > 1 for cell in row.cells)


def _count_headings(rows: list[Row]) -> int:
    """Go down to the first row that starts with a number, then back up over damaged rows, so that none is lost."""
    start = next((i for i, row in enumerate(rows) if _number(row.cells[0]) is not None), len(rows))
    while start and _is_damaged(rows[start - 1], rows[start - 2].width if start > 1 else 0):
        start -= 1
    return start


def _is_damaged(row: Row, width_above: int) -> bool:
    """A heading needs a word. It may hold numbers too (`dose,10,20`), but not under a row that is as wide."""
    if _is_dashes(row) and width_above:
        return False
    return not any(map(_is_word, row.cells)) or (any(map(_is_numeric, row.cells)) and width_above >= row.width)


def _check_one_column(sheet: Sheet, heading: Row, body: list[Row]) -> None:
    """A spreadsheet saves a single column with no quotes around the commas in its numbers."""
    if len(heading.cells) == 1 and sheet.separator == "," and any(len(row.cells) > 1 for row in body):
        for commas, number in _COMMAS_INSIDE_NUMBERS.items():
            if all(number.fullmatch(",".join(row.cells)) for row in body):
                raise Fault(
                    f"{sheet.path}, line {body[0].line}: the heading names one column, so the commas may be {commas}; "
                    "write numbers with no comma inside, or name each column"
                )


def _is_dashes(row: Row) -> bool:
    """A rule under the heading, or the units of columns that have none."""
    return not "".join(row.cells).strip("-–—=")


def _is_absent(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell) or _UNMEASURED.fullmatch(cell))


def _is_numeric(cell: str) -> bool:
    return bool(_STARTS_AS_NUMBER.match(cell)) or _number(cell) is not None


def _is_word(cell: str) -> bool:
    if _MISSING.fullmatch(cell) or _number(cell) is not None:
        return False
    return not re.search(r"\d", cell) or bool(re.search(r"[^\W\d_]", re.sub(r"(?<=[\d.])[eE]", "", cell)))


def _number(cell: str) -> float | None:
    if "," in cell and _DECIMAL_COMMA.fullmatch(cell):
        cell = cell.replace(".", "").replace(",", ".")
    return None if "_" in cell else read_float(cell)


def _complaint(cell: str) -> str:
    if not cell:
        return "the cell is empty"
    complaint = f"{quote(cell[:40])} is not a number"
    if re.fullmatch(r"[-+]?\d{1,3}([ \xa0\u202f']\d{3})+([.,]\d+)?", cell):
        return f"{complaint}: write no marks of thousands, and separate columns by commas, not by spaces"
    for separator, name in {"|": "bars", " ": "spaces"}.items():
        if re.search(rf'\d *{re.escape(separator)} *"?[-+.]?\d', cell):
            return f"{complaint}: separate the columns by commas, semicolons or tabs, not by {name}"
    if re.fullmatch(r"[-+]?[\d.]+(,\d+)+(\.\d*)?([eE][-+]?\d+)?", cell):
        return f"{complaint}: write a decimal point, and no comma inside a number"
    if cell.startswith("```"):
        return f"{complaint}: delete the fence of Markdown"
    return complaint if cell.isascii() else f"{complaint}: it has a character that is not ASCII"
