"""The reverse of lifting, for a pass that adds a value which every function may use. It is no stage of its own.

    let f x = … store …    with    let store = ref …    becomes    let store = ref … in let f x = … store … in main

The next `lift` then passes that value to just the functions that need it.
"""

from collections.abc import Sequence

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Binding, Program
from nablam.lang.graphs import components
from nablam.lang.rewrite import Builder
from nablam.lang.types import UNIT


def drop_below(first: Sequence[Binding], program: Program) -> Program:
    """`main` starts with `first`, and the functions become local, so they may use its names."""
    main, local = program.main, Builder()
    for group in components(c.call_graph(program.functions)):
        local.emit(c.Define(tuple(group)), (), UNIT, [program.functions[function] for function in group])
    return Program(program.variants, {}, evolve(main, bindings=(*first, *local.bindings, *main.bindings)))
