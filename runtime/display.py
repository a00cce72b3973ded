"""Any value as text, for the REPL and `--trace`: like `show`, but with functions and refs, and never very long."""

from nablam.lang.literals import quote_char, show_scalar
from nablam.lang.show.declarations import is_written_as_record
from nablam.lang.types import Type, Variants, tuple_of
from nablam.runtime.reference.tagged import real
from nablam.runtime.values import Value, items_of

MOST_PARTS = 100
LONGEST_STRING = 400


def display(value: Value, type_: Type, variants: Variants, as_argument: bool = False) -> str:
    left = MOST_PARTS  # This also ends a cycle through a ref.

    def each(values: list[Value], item_type: Type) -> str:
        texts: list[str] = []
        for item in values:
            if left <= 0:
                return "; ".join([*texts, f"… {len(values) - len(texts):,} more"])
            texts.append(show(item, item_type))
        return "; ".join(texts)

    def show(value: Value, type_: Type, as_argument: bool = False) -> str:
        nonlocal left
        left -= 1
        match type_.name:
            case "->":
                return "<fun>"
            case "*":
                return f"({', '.join([show(v, t) for v, t in zip(value, type_.arguments, strict=True)])})"
            case "list":
                return f"[{each(items_of(value), type_.arguments[0])}]"
            case "array":
                return f"[|{each(value, type_.arguments[0])}|]"
            case "string" if len(value) > LONGEST_STRING:
                return f"{show_scalar(value[:LONGEST_STRING])}… {len(value) - LONGEST_STRING:,} more"
            case "char":
                return quote_char(value)
            case name if name in variants and is_written_as_record(variants[name]):
                (record,) = variants[name].constructors
                fields = [
                    f"{label} = {show(held[0] if label in record.mutable else held, field) if left > 0 else '…'}"
                    for label, field, held in zip(record.labels, record.fields, value[1:], strict=True)
                ]
                return f"{{{'; '.join(fields)}}}"
            case "ref":
                text = f"ref {show(value[0], type_.arguments[0], True)}"
            case name if name in variants:
                tag: int = value[0]
                fields = value[1:]
                text = variants[name].constructors[tag].name
                if not fields:
                    return text
                argument, types = fields if len(fields) > 1 else fields[0], variants[name].fields(type_, tag)
                text += f" {show(argument, tuple_of(types), True)}" if left > 0 else " …"
            case _:
                text = show_scalar(real(value))
                as_argument &= text[0] == "-"
        return f"({text})" if as_argument else text

    return show(value, type_, as_argument)
