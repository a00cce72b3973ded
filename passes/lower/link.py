"""Linking: the code that a pass adds to a program is written in Nablam, and compiled to the core IR here."""

from collections.abc import Hashable
from pathlib import Path

from attrs import evolve

from nablam.lang.core import Block, Define, Function, Program, prune
from nablam.lang.diagnostics import NOWHERE, Span
from nablam.lang.infer.scope import Scheme
from nablam.lang.library import Library
from nablam.lang.types import Type, Variant, Variants
from nablam.passes.lower.anf import Converter
from nablam.passes.lower.derive import Deriver
from nablam.passes.lower.ground import Substitution
from nablam.passes.lower.mono import Use


class Linker:
    """Makes functions from a `.nab` file, at the types of a program. The file defines only types and functions."""

    def __init__(self, variants: Variants, path: Path) -> None:
        self.functions: dict[Function, Block] = {}
        # What is derived here is never shown, so a record is taken apart as any constructor is.
        self._library = Library({name: _unlabelled(variant) for name, variant in variants.items()})
        self._module = self._library.module(path)
        self._deriver = Deriver(self._library)
        self._deriver.grounder.variants |= variants
        self._converter = Converter(self._deriver.grounder.variants)
        self._made: dict[Hashable, Function] = {}

    @property
    def variants(self) -> Variants:
        return self._converter.types.variants()

    def defines(self, name: str) -> bool:
        return self._module.defines(name)

    def is_generic(self, type_name: str) -> bool:
        return bool(self._module.scope.types[type_name].parameters)

    def type(self, name: str, *arguments: Type) -> Type:
        """A type that the file declares."""
        named = self._module.scope.types[name]
        known = Substitution(dict(zip(named.parameters, arguments, strict=True)))
        return self._deriver.grounder.ground(named.meaning, known, NOWHERE)

    def function(self, name: str, span: Span, *types: Type, copy: Hashable = None) -> Function:
        """The function `name`, with `types` for its type variables in the order of their first occurrence.

        Each value of `copy` gets its own. A fault inside is reported at `span`, so what can fail is copied by span.
        """
        key = (name, types, copy)
        if key not in self._made:
            scheme = self._module.find(name)
            assert scheme, name
            self._made[key] = self._compile(scheme, types, span)
        return self._made[key]

    def compile(self, text: str, span: Span) -> Function:
        """The function that a generated `let` defines."""
        return self._compile(self._module.define(text), (), span)

    def _compile(self, scheme: Scheme, types: tuple[Type, ...], span: Span) -> Function:
        variable = self._deriver.request_as(scheme.variable.name, scheme.variable, types, Use(span))
        converter = self._converter
        for let in self._deriver.library_copies():
            converter.let(let)
        while converter.bindings:
            binding = converter.bindings.pop()
            assert isinstance(binding.operator, Define), "linked code must define only functions"
            self.functions |= zip(binding.operator.functions, binding.blocks, strict=True)
        function = converter.meanings[variable]
        assert isinstance(function, Function)
        return function

    def link(self, program: Program) -> Program:
        """`program` with the functions and types that it has taken from the file."""
        return prune(Program(self.variants | program.variants, self.functions | program.functions, program.main))


def _unlabelled(variant: Variant) -> Variant:
    if not variant.is_record:
        return variant
    return evolve(variant, constructors=(evolve(variant.constructors[0], name="Record", labels=()),))
