"""Names for the types and constructors that stand for functions."""

import re

from nablam.lang.names import Names
from nablam.passes.analysis.flow import Shape

# What a set is, by how the passes end the names of the lambdas that they make.
_KINDS = {"back": "tape", "start": "tape", "rest": "continuation", "done": "continuation", "uncaught": "report"}
_ENDING = re.compile(rf"(_(fun|adapter|{'|'.join(_KINDS)}|\d+))+$")


def stem(name: str) -> str:
    return name.replace(".", "_").lower()


def constructor_name(name: str) -> str:
    words = "".join(word[:1].upper() + word[1:] for word in name.replace(".", "_").split("_"))
    return words if words[:1].isupper() else f"F{words}"


def set_name(shape: Shape, names: Names, kind: str = "") -> str:
    """After a function of the user's that its lambdas are in, or another if that name is taken.

    A tape or a continuation goes by the last such function, which calls the others.
    """
    made = any(f.name.rpartition("_")[2] in _KINDS for f, _ in shape.lambdas)
    functions = sorted(
        [f for f, _ in shape.lambdas], key=lambda f: (f.from_library, f.span.start * (-1 if made else 1))
    )
    stems = [stem(function.name) if function.name[0].isalpha() else "operator" for function in functions]
    if len(functions) == 1 and not kind and (own := re.sub(r"(_fun(_\d+)?)?$", "_fn", stems[0], count=1)) not in names:
        return names.fresh(own)
    endings = [_KINDS.get(each.rpartition("_")[2]) for each in stems]
    kind = kind or next(filter(None, endings), "closure")
    owners = [_ENDING.sub("", each) for each in stems]
    others = [stem(function.origin) for function in functions if function.origin[:1].isalpha()]
    wanted = [f"{owner}_{kind}" for owner in (*owners, *others)] or [f"no_{kind}"]
    return names.fresh(next((name for name in wanted if name not in names), wanted[0]))
