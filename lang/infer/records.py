"""Inference for records. As in OCaml, a type that is already known chooses among labels of one name."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nablam.lang.core import Var
from nablam.lang.diagnostics import Error
from nablam.lang.infer.errors import Unbound
from nablam.lang.parse import syntax as s
from nablam.lang.types import UNIT, Constructor, Type

if TYPE_CHECKING:
    from nablam.lang.infer.inference import Inference


def check_record(
    inference: "Inference", term: s.Record, expected: Type, why: str, bound: dict[str, Var] | None
) -> s.Term:
    if bound is None and not term.base and _is_of_a_ref(inference, term.labels[0], expected) and len(term.items) == 1:
        return inference.check(s.Apply(s.Name("Stdlib.ref", span=term.span), term.items, span=term.span), expected, why)
    base = term.base and inference.infer(term.base)
    whole = bound is None and not base
    name = _choose(inference, term, term.labels, [expected, *([base.type] if base else [])], whole)
    record, fields = _fields(inference, term, name, expected, why)
    labels = tuple([_own(label, name, record, term, inference) for label in term.labels])
    for label in [label for label, count in Counter(labels).items() if count > 1]:
        raise Error("type", f"the field `{label}` is given twice", term.span)
    if whole and (missing := [f"`{label}`" for label in record.labels if label not in labels]):
        message = f"this record lacks the field{'s' * (len(missing) > 1)} {', '.join(missing[:10])}"
        commas = isinstance(item := term.items[-1], s.Tuple) and item.span.start == item.items[0].span.start
        hint = "fields are separated by `;`" if commas else "`{r with …}` takes the other fields from `r`"
        raise Error("type", message, term.span, hint)
    if base:  # The fields that are replaced may change their types, and with them the record's.
        for label, type_ in _fields(inference, base, name, base.type, "`with` needs")[1].items():
            if label not in labels:
                inference.expect(base, type_, fields[label], f"the field `{label}` holds")
    items = [
        inference.check(i, fields[n], f"the field `{n}` holds", bound) for n, i in zip(labels, term.items, strict=True)
    ]
    return s.Record(labels, tuple(items), base, term.open, bool(record.mutable), span=term.span, type=expected)


def check_field(inference: "Inference", term: s.Field, expected: Type, why: str) -> s.Term:
    subject = inference.infer(term.record)
    if _is_of_a_ref(inference, term.label, subject.type):
        (held,) = inference.split(subject, "ref", 1, subject.type, "`.contents` is a field of")
        operands = (subject, inference.check(term.value, held, "the ref holds")) if term.value else (subject,)
        result = UNIT if term.value else held
        inference.expect(term, result, expected, why)
        operator = inference.infer(s.Name("Stdlib.:=" if term.value else "Stdlib.!", span=term.span))
        inference.solver.unify(inference.solver.head(operator.type).arguments[0], subject.type)
        return s.Apply(operator, operands, span=term.span, type=expected)
    name = _choose(inference, term, [term.label], [subject.type], whole=False)
    variant = inference.solver.variants[name]
    record_type = Type(name, tuple([inference.solver.fresh() for _ in variant.parameters]))
    inference.expect(subject, subject.type, record_type, f"`.{term.label}` is a field of")
    record = variant.constructors[0]
    label = _own(term.label, name, record, term, inference)
    held = variant.fields(record_type, 0)[record.labels.index(label)]
    if term.value and label not in record.mutable:
        hint = f"declare it as `mutable {label} : …`, or make a new record with `{{r with {label} = …}}`"
        raise Error("type", f"the field `{label}` is not mutable", term.span, hint)
    value = term.value and inference.check(term.value, held, f"the field `{label}` holds")
    inference.expect(term, UNIT if value else held, expected, why)
    return s.Field(subject, label, value, span=term.span, type=expected)


def _is_of_a_ref(inference: "Inference", label: str, type_: Type) -> bool:
    """OCaml's ref is a record with the field `contents`."""
    known = inference.solver.head(type_)
    return label == "contents" and (known.name == "ref" or not inference.scope.find_records(label))


def _choose(inference: "Inference", term: s.Term, labels: Sequence[str], hints: Sequence[Type], whole: bool) -> str:
    """The record type that is known, or else the latest that has all the labels, and if `whole` no other."""
    variants = inference.solver.variants
    for hint in map(inference.solver.head, hints):
        if hint.name in variants and variants[hint.name].is_record:
            return hint.name
    first = next((label for label in labels if "." in label), labels[0])
    if not (names := inference.scope.find_records(first) or _of_the_library(inference, first)):
        error = Unbound(f"no record has a field `{first}`", first, term.span, inference.scope.labels)
        for path in [path for path, module in inference.scope.modules.items() if first in module.labels]:
            error.advise(f"a field from a module is `{path}.{first}`, unless the record's type is known")
        raise error
    wanted = {label.rpartition(".")[2] for label in labels}

    def fit(name: str) -> tuple[bool, bool]:
        own = variants[name].constructors[0].labels
        return wanted.issubset(own), whole and len(own) == len(wanted)

    return max(reversed(names), key=fit)


def _of_the_library(inference: "Inference", label: str) -> tuple[str, ...]:
    """The field `Complex.re` is one of the type `Complex.t`."""
    path, dot, own = label.rpartition(".")
    named = inference.scope.find_type(f"{path}{dot}t")
    variant = named and inference.solver.variants.get(named.meaning.name)
    return (named.meaning.name,) if named and variant and own in variant.constructors[0].labels else ()


def _fields(
    inference: "Inference", term: s.Term, name: str, type_: Type, why: str
) -> tuple[Constructor, dict[str, Type]]:
    variant = inference.solver.variants[name]
    arguments = inference.split(term, name, len(variant.parameters), type_, why)
    record = variant.constructors[0]
    return record, dict(zip(record.labels, variant.fields(Type(name, arguments), 0), strict=True))


def _own(label: str, name: str, record: Constructor, term: s.Term, inference: "Inference") -> str:
    """A label without its path, which the record must have."""
    if (own := label.rpartition(".")[2]) not in record.labels:
        title = inference.solver.titles.get(name, name)
        raise Unbound(f"the record `{title}` has no field `{own}`", own, term.span, record.labels)
    return own
