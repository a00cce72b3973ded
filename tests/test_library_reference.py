"""docs/library.md lists the names that exist, with the types that the checker gives them."""

import re

from support import ROOT, typed

from nablam.lang.library import PRELUDE, contents
from nablam.lang.primitives import PRIMITIVES


def documented():
    text = "".join((ROOT / f"docs/{page}.md").read_text(encoding="utf-8") for page in ("library", "tables"))
    rows = re.findall(r"^\| (`.*?`) \| `(.*?)` \|", text, re.M)
    return {usage.split()[0]: type_ for usages, type_ in rows for usage in re.findall(r"`(.*?)`", usages)}


def test_it_has_every_name_and_no_other():
    names = {name for name in [*contents(PRELUDE).definitions, *PRIMITIVES] if re.fullmatch(r"[A-Za-z][\w.]*\w", name)}
    assert set(documented()) == names - {"mod", "assert"}  # Those two are syntax.


def test_its_types_are_the_inferred_ones():
    program = typed("\n".join(f"let x = {name}" for name in documented()))
    assert dict(zip(documented(), [str(type_) for _, type_ in program.signatures()], strict=True)) == documented()
