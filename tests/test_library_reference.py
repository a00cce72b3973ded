"""The manual lists the names that exist, with the types that the checker gives them."""

import re

from support import ROOT, typed

from nablam.lang.library import Library

TEXT = "".join((ROOT / f"docs/{page}.md").read_text(encoding="utf-8") for page in ("library", "stdlib", "tables"))


def documented():
    rows = re.findall(r"^\| (`.*?`) \| `(.*?)` \|", TEXT, re.M)
    return {usage.split()[0]: type_ for usages, type_ in rows for usage in re.findall(r"`(.*?)`", usages)}


def listed():
    """The names that are OCaml's, and so have no row of their own."""
    rows = re.findall(r"^\| ([A-Z]\w+) \| ((?:`\w+` )+)\|$", TEXT, re.M)
    return [f"{module}.{name.strip('`')}" for module, names in rows for name in names.split()]


def test_it_has_every_name_and_no_other():
    names = {name for name in Library().scope().outer_names if not name.startswith("Tensor.")}  # Those have their page.
    assert {*documented(), *[name.removeprefix("Stdlib.") for name in listed()]} == names


def test_every_name_has_a_type():
    library = Library()
    assert all(library.prelude.find(name) for name in library.prelude.contents.definitions)


def test_its_types_are_the_inferred_ones():
    program = typed("\n".join(f"let x = {name}" for name in documented()))
    assert dict(zip(documented(), [str(type_) for _, type_ in program.signatures()], strict=True)) == documented()
