"""Messages: the text of an error is put together in a function of its own, out of the way of the code that fails.

failwith ("no key " ^ key ^ " in " ^ name)    becomes    failwith (no_key key name)
"""

import re
from collections import Counter

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.effects import is_pure, never_returns
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import STRING, UNIT

LONGEST_TEXT = 40
_IDLE_WORDS = ("a", "an", "and", "for", "has", "in", "is", "out", "its", "of", "s", "the", "their", "this", "two")


def is_message(function: Function) -> bool:
    """Such a function is not to be inlined again. It has no text of its own in the source, so its span is empty."""
    return function.from_library and function.result == STRING and function.span.start == function.span.end


def outline_messages(program: Program) -> Program:
    """A long text that stands at several places gets a function too."""
    failures = [b for b in c.walk(*program.bodies) if never_returns(b.operator) and b.arguments[0].type == STRING]
    texts = Counter(str(b.arguments[0].value) for b in failures if isinstance(b.arguments[0], Const))
    made: dict[Function, Block] = {}

    def in_block(block: Block) -> Block:
        bindings = [evolve(b, blocks=tuple(map(in_block, b.blocks))) if b.blocks else b for b in block.bindings]
        if (last := block.tail) and never_returns(last.operator):
            text, steps = last.arguments[0], _steps_of(last, block)
            repeated = isinstance(text, Const) and texts[str(text.value)] > 2 and len(str(text.value)) > LONGEST_TEXT
            if repeated or len(steps) > 1:
                inputs = c.free(Block((), tuple(steps), text))
                body = Rewriter().block(Block(tuple(inputs) or (Var("", UNIT),), tuple(steps), text))
                made[function := c.function_for(_name(text, steps), body, last.span._replace(end=last.span.start))] = (
                    body
                )
                call = Binding(Var("", STRING), c.Call(function), tuple(inputs) or (NOTHING,), (), last.span)
                bindings[-1:] = [
                    call,
                    evolve(last, arguments=(call.target, *last.arguments[1:])),
                ]  # The steps are dead.
        return Block(block.parameters, tuple(bindings), block.result)

    functions = {function: in_block(body) for function, body in program.functions.items()} if failures else {}
    main = in_block(program.main)
    return Program(program.variants, functions | made, main) if made else program


def _steps_of(failure: Binding, block: Block) -> list[Binding]:
    """The operations of the block that make the failure's message."""
    wanted: set[Atom] = set(failure.arguments[:1])
    steps = []
    for binding in reversed(block.bindings):
        if binding.target in wanted and binding.target.type == STRING and is_pure(binding.operator):
            steps.append(binding)
            wanted.update(binding.arguments)
    return steps[::-1] if any(isinstance(atom, Var) for step in steps for atom in step.arguments) else []


def _name(text: Atom, steps: list[Binding]) -> str:
    """The first words of the message. Since `^` groups to the right, they are in the last step."""
    texts = [
        str(atom.value)
        for atom in (text, *[a for step in reversed(steps) for a in step.arguments])
        if isinstance(atom, Const)
    ]
    words = [word for word in re.findall("[a-z]+", " ".join(texts).lower()) if word not in _IDLE_WORDS]
    return "_".join([*words, "error", "text"][:2])
