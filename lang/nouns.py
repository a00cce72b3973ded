"""What to call a value that has no name: after how it was made, or else after its type."""

from collections.abc import Callable

from nablam.lang import core as c
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import Type

LONGEST_PREFIX = 14  # Letters of a name that the names made from it repeat.

_RESULTS = {"add": "sum", "sub": "difference", "mul": "product", "div": "quotient", "pow": "power", "times": "product"}
_COUNTABLE = {*_RESULTS.values(), "total", "text"}
_OF_TYPES = {"float": "x", "int": "n", "bool": "flag", "string": "text", "ref": "cell", "->": "f", "list": "items"}


def noun(binding: c.Binding, name_of: Callable[[c.Atom], str] = lambda atom: getattr(atom, "name", "")) -> str:
    """`name_of` says what an operand is called, if anything."""
    words = [word if len(word := name_of(atom)) <= LONGEST_PREFIX else "" for atom in binding.arguments]
    match binding.operator, words, binding.arguments:
        case c.Prim("+"), [counter, _], [_, c.Const(1)] if counter:
            return f"next_{counter}"
        case c.Prim("-"), [counter, _], [_, c.Const(1)]:
            return f"previous_{counter}" if counter in ("i", "j", "k", "t") else "last"
        case c.Prim(".()"), [array, index], [_, position] if array:
            return f"{array}_at_{position.value}" if isinstance(position, c.Const) else f"{array}_{index or 'item'}"
        case c.Prim("!"), [cell], _ if cell:
            return f"{cell}_now"
        case c.Prim("Array.length"), [array], _ if array:
            return f"{array}_length"
        case c.Prim("Array.make"), _, [_, c.Const(0)]:
            return "zeros"
        case c.Prim(name), _, _ if not (row := PRIMITIVES[name]).allocates:
            stem = (row.noun or name).lstrip("_#")
            if row.partials and len(words) == 1 and words[0]:
                return f"{stem}_{words[0]}"
            return (
                _RESULTS.get(stem, stem if row.noun else f"{stem}_y")
                if stem.isidentifier()
                else of_type(binding.target.type)
            )
        case c.Call(function), _, _:
            return f"{function.name}_out"
        case c.Closure(function), _, _:
            return f"{function.name}_closure"
        case c.Generate(), _, _ if (item := _given(binding.blocks[0], name_of)) in _COUNTABLE:
            return f"{item}s"
        case c.If() | c.Match(), _, _:
            if names := [block.tail.target.name for block in binding.blocks if block.tail and block.tail.target.name]:
                return names[0]
            return "chosen" if binding.target.type.name in ("float", "int") else of_type(binding.target.type)
    return of_type(binding.target.type)


def _given(block: c.Block, name_of: Callable[[c.Atom], str]) -> str:
    return name_of(block.result) or (noun(block.tail, name_of) if block.tail else "")


def of_type(type_: Type) -> str:
    match type_:
        case Type("*", parts):
            return "pair" if len(parts) == 2 else "tuple"
        case Type("array", (Type("array"),)):
            return "rows"
        case Type("array", (Type("*", parts),)):
            return "pairs" if len(parts) == 2 else "tuples"
        case Type("array", (item,)):
            return f"{item.name}s" if item.name.isalpha() else "entries"
    return _OF_TYPES.get(type_.name) or type_.name.lower().rstrip("_0123456789")
