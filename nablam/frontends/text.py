"""What the front ends share in writing Nablam text: names for variables, and the part of a `.nab` file that it uses."""

import re
from pathlib import Path

from nablam.lang.graphs import reachable
from nablam.lang.library import PRELUDE, contents
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.show.listing import RESERVED


def plain_name(name: str) -> str:
    """A stem that Nablam takes for a variable. Only generated names start with an underscore."""
    letters = "".join(letter if letter.isalnum() else "_" for letter in name.lower()).lstrip("_")
    return letters if letters[:1].isalpha() and not letters[0].isupper() else f"v{letters}"


def reserved(path: Path) -> set[str]:
    """The names that a text which uses the file must leave alone."""
    return {*RESERVED, *PRIMITIVES, *contents(PRELUDE).definitions, *contents(path).definitions}


def excerpt(path: Path, text: str) -> str:
    """The definitions in the file that `text` needs, each with the comment above it."""
    found = re.findall(r"^(\(\*(?:.+\n)+?)?(let (?:rec )?(\w+).*\n(?: .*\n)*)", path.read_text(encoding="utf-8"), re.M)
    uses = {name: re.findall(r"\w+", re.sub('".*?"', "", code)) for _, code, name in found}
    needed = reachable(re.findall(r"\w+", text), lambda word: uses.get(word, ()))
    return "".join(f"{comment}{code}\n" for comment, code, name in found if name in needed)
