"""The page of figures, in which each benchmark rewrites what stands between its two markers."""

import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "performance.md"


def markdown(rows: Iterable[Sequence[str]]) -> str:
    headings, *body = rows
    rule = ["---", *["--:"] * (len(headings) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, rule, *body])


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"


def with_figures(page: str, name: str, figures: str) -> str:
    found = re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if not found:
        sys.exit(f"{PAGE} needs the lines `<!-- {name} -->` and `<!-- end -->`")
    return f"{page[: found.start(1)]}{figures}\n{page[found.end(1) :]}"


def rewrite(part: str, name: str, figures: str) -> None:
    """Each `part` of the page has a command of its own, and so names its own machine."""
    page = with_figures(PAGE.read_text(encoding="utf-8"), name, figures)
    PAGE.write_text(with_figures(page, f"machine of {part}", f"The machine: {machine()}."), encoding="utf-8")
