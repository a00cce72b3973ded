"""The stages as JSON, for tools. docs/dumps.md describes the format, and a change that breaks it raises `VERSION`."""

import json
import math
from collections.abc import Sequence
from typing import Any

from attrs import asdict

from nablam.dumps.c_stage import CView
from nablam.dumps.selection import Selection
from nablam.dumps.views import View
from nablam.lang import core as c
from nablam.lang.diagnostics import Source, Span
from nablam.lang.forms import forms
from nablam.lang.graphs import reachable
from nablam.lang.show.layout import text_of
from nablam.lang.types import Type, Variant
from nablam.passes.lift import lift_lambdas
from nablam.passes.loops.recursion import loops_to_functions

VERSION = 1

Json = dict[str, Any]


def to_json(sources: Sequence[Source], views: Sequence[View]) -> str:
    stages = []
    for view in views:
        program = view.step.program
        ir = None
        if isinstance(program, c.Program) and not isinstance(view, CView):
            ir = _Exporter(sources).program(program if "/" in view.name else _without_states(program), view.only)
        stages.append({"name": view.name, "notes": view.notes, "text": text_of(view.lines), "ir": ir})
    files = [{"name": source.name, "text": source.text} for source in sources]
    return json.dumps({"format": "nablam-stages", "version": VERSION, "sources": files, "stages": stages})


def _without_states(program: c.Program) -> c.Program:
    """Version 1 has no loop that carries values, so each becomes a function that calls itself."""
    loops = {b for b in c.walk(*program.bodies) if isinstance(b.operator, c.Loop) and len(b.arguments) > 2}
    lowered = loops_to_functions(program, loops)
    return lift_lambdas(lowered) if loops and "local function" not in forms(program) else lowered


def _type(type_: Type) -> str | list[Any]:
    return [type_.name, *map(_type, type_.arguments)] if type_.arguments else type_.name


class _Exporter:
    """Numbers the variables and functions of one stage, since their names are only stems."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = {source: number for number, source in enumerate(sources)}
        self.ids: dict[c.Var | c.Function, int] = {}

    def id(self, named: c.Var | c.Function) -> int:
        return self.ids.setdefault(named, len(self.ids))

    def span(self, span: Span) -> Json | None:
        if span.source not in self.sources:
            return None
        return {"source": self.sources[span.source], "start": span.start, "end": span.end}

    def program(self, program: c.Program, only: Selection) -> Json:
        functions = c.all_functions(program) if only.name else program.functions
        kept = [f for f in functions if not only.name or only.name in (f.origin, f.name)]
        kept = list(reachable(kept, lambda f: c.mentions(functions[f]))) if only.root else kept
        kept = [f for f in kept if not (only.brief and f.from_library)]
        return {
            "types": [self.variant(name, variant) for name, variant in program.variants.items()],
            "functions": [self.signature(f) | {"body": self.block(functions[f])} for f in kept],
            "main": None if only.name else self.block(program.main),
        }

    def variant(self, name: str, variant: Variant) -> Json:
        constructors = [
            {
                "name": each.name,
                "fields": list(map(_type, each.fields)),
                "labels": each.labels,
                "span": self.span(each.origin),
            }
            for each in variant.constructors
        ]
        return {"name": name, "parameters": variant.parameters, "constructors": constructors}

    def signature(self, function: c.Function) -> Json:
        return {
            "id": self.id(function),
            "name": function.name,
            "result": _type(function.result),
            "origin": function.origin or None,
            "span": self.span(function.span),
        }

    def block(self, block: c.Block) -> Json:
        return {
            "parameters": [self.variable(parameter) for parameter in block.parameters],
            "bindings": [self.binding(binding) for binding in block.bindings],
            "result": self.atom(block.result),
        }

    def variable(self, variable: c.Var) -> Json:
        return {"id": self.id(variable), "name": variable.name, "type": _type(variable.type)}

    def atom(self, atom: c.Atom) -> Json:
        if isinstance(atom, c.Var):
            return {"var": self.id(atom)}
        spelt = isinstance(atom.value, float) and not math.isfinite(atom.value)  # JSON has no such numbers.
        return {"const": repr(atom.value) if spelt else atom.value, "type": _type(atom.type)}

    def binding(self, binding: c.Binding) -> Json:
        match operator := binding.operator:
            case c.Call(function) | c.Closure(function):
                details: Json = {"function": self.id(function)}
            case c.Define(functions):
                details = {"functions": [self.signature(function) for function in functions]}
            case _:
                details = asdict(operator)
        stateless = isinstance(operator, c.Loop) and len(binding.arguments) == 2
        return {
            "target": self.variable(binding.target),
            "operator": {"kind": "For" if stateless else type(operator).__name__, **details},
            "arguments": [self.atom(argument) for argument in binding.arguments],
            "blocks": [self.block(block) for block in binding.blocks],
            "span": self.span(binding.span),
        }
