"""What the manual says of a built-in name, read from its tables."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

_PAGES = Path(__file__).resolve().parent.with_name("docs")


class Entry(NamedTuple):
    """`usage` is the name with its parameters, and `meaning` is Markdown with no link."""

    usage: str
    meaning: str
    page: str


@cache
def entries() -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for path in sorted(_PAGES.glob("*.md"), key=lambda path: (path.stem == "language", path.stem)):
        text = re.sub(r"\[([^][]*)\]\([\w.#/-]*\)", r"\1", path.read_text(encoding="utf-8"))
        for module, names in re.findall(r"^\| ([A-Z]\w+) \| ((?:`\w+` )+)\|$", text, re.MULTILINE):
            for name in [f"{module}.{name}".removeprefix("Stdlib.") for name in re.findall(r"\w+", names)]:
                found.setdefault(name, Entry(name, "as in OCaml", path.name))
        for table in re.findall(r"^\| \w+ \| Type \| \w+ \|\n((?:\|.*\n)*)", text, re.MULTILINE):
            for usages, meaning in re.findall(r"^\| (`.*?`) \| `.*?` \|(.*)\|$", table, re.MULTILINE):
                for usage in re.findall(r"`(.*?)`", usages):
                    found.setdefault(usage.split()[0], Entry(usage, meaning.strip().replace("\\|", "|"), path.name))
    return found
