"""The code that stores and loads active floats, in the places that `layout` has given them.

a.(i)    becomes    (fst a).(i),    and in the backward pass    (snd a).(i) <- (snd a).(i) + d
"""

from collections.abc import Sequence
from functools import partial

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Const, Var
from nablam.lang.effects import reads, writes
from nablam.lang.types import FLOAT, INT, array_of, ref_of
from nablam.passes.ad.pullback.adjoints import ZERO, Home
from nablam.passes.ad.pullback.layout import boxed_type
from nablam.passes.ad.pullback.residuals import Role
from nablam.passes.ad.pullback.writer import Writer
from nablam.passes.analysis.flow import Shape

_FILLING = (c.Prim("ref"), c.Prim("Array.make"))  # These put their last argument in the cells that they make.


def stored(w: Writer, atom: Atom, home: Home) -> None:
    """What has gathered in the home by then goes to the value that was put there."""
    w.later(lambda: w.adjoints.give(w.layout.leaves(atom), w.adjoints.peek(home)), w.layout.leaves(atom))


def loaded(w: Writer, variable: Var, home: Home) -> None:
    if w.steps is None:
        w.adjoints.homes |= {leaf: (home, index) for index, leaf in enumerate(w.layout.leaves(variable))}
    w.later(lambda: w.adjoints.accumulate(home, w.adjoints.take(variable)))


# ---- Boxes ----


def zeros(w: Writer, place: Shape) -> list[Atom]:
    return [ZERO] * w.layout.width(place.root)


def box(w: Writer, atom: Atom, place: Shape) -> Atom:
    if not zeros(w, place):
        return w.atom(atom)
    zero = w.pack(zeros(w, place))
    cell = w.emit(c.Prim("ref"), [zero], ref_of(zero.type), name=f"d_{w.layout.stem(atom)}")
    w.later(lambda: w.adjoints.poke((cell,), zeros(w, place)), w.layout.kept and w.layout.leaves(atom))
    stored(w, atom, (cell,))
    return w.pack([w.atom(atom), cell])


def unbox(w: Writer, boxed: Atom, variable: Var) -> Atom:
    if not w.layout.leaves(variable):
        return boxed
    loaded(w, variable, (w.field(boxed, 1, f"d_{w.layout.stem(variable)}"),))
    return w.field(boxed, 0, w.layout.stem(variable))


def case_fields(w: Writer, branch: Binding, case: Block) -> list[Var]:
    """The parameters of a case, in their boxes."""
    boxed = w.flow.shape(branch.arguments[0]) not in w.layout.linear
    return [Var(x.name, boxed_type(w.type_of(x), boxed * len(w.layout.leaves(x)))) for x in case.parameters]


def enter_case(w: Writer, branch: Binding, case: Block, fields: Sequence[Var]) -> Block:
    def adjoint(old: Var, new: Var) -> Atom:
        return next(iter(w.adjoints.take(old)), ZERO if old.type == FLOAT else new)

    def rebuild(tag: int) -> None:
        whole = w.construct(subject.type, tag, *[adjoint(*pair) for pair in pairs])
        w.adjoints.give(w.layout.leaves(subject), [whole])

    subject, pairs = branch.arguments[0], list(zip(case.parameters, fields, strict=True))
    if isinstance(branch.operator, c.Match) and w.flow.shape(subject) in w.layout.linear:
        w.atoms |= pairs
        if (tag := branch.operator.tags[branch.blocks.index(case)]) is not None:
            w.later(partial(rebuild, tag))
    else:
        w.atoms |= {old: unbox(w, new, old) for old, new in pairs}
    return case


# ---- Shadows ----


def shadow(w: Writer, array: Var, size: Atom) -> Atom:
    zero = w.pack(zeros(w, w.flow.shape(array).item()))
    made = w.emit(c.Prim("Array.make"), [size, zero], array_of(zero.type), name=f"d_{w.layout.stem(array)}")
    return w.residuals.having(Role.SHADOW, made)


def clear_shadow(w: Writer, array: Var) -> None:
    def turn() -> Atom:
        w.adjoints.poke((adjoints, index), zeros(w, w.flow.shape(array).item()))
        return c.NOTHING

    adjoints, index = w.field(w.atom(array), 1), Var("i", INT)
    w.carrying(1, [Const(0), w.prim("-", w.prim("Array.length", adjoints), Const(1))], (), w.build(turn, [index]))


def split(w: Writer, variable: Var, atom: Atom) -> Atom:
    """Take an array and its shadow apart where they are bound, and so outside the loops that use them."""
    if atom not in w.parts and w.layout.is_shadowed(w.flow.shape(variable)):
        stem = w.layout.stem(variable)
        w.parts[atom] = [w.field(atom, 0, stem), w.field(atom, 1, f"d_{stem}")]
    return atom


def make_array(w: Writer, binding: Binding) -> Atom:
    """A literal, or `Array.make` of a constant."""
    target, arguments = binding.target, w.arguments(binding)
    values = w.emit(binding.operator, arguments, w.type_of(target).arguments[0], name=target.name)
    adjoints = shadow(w, target, Const(len(arguments)) if binding.operator == c.MakeArray() else arguments[0])
    for index, item in enumerate(binding.arguments):
        stored(w, item, (adjoints, Const(index)))
    return w.pack([values, adjoints])


def access(w: Writer, binding: Binding) -> Atom:
    """A write gives its slot a new adjoint. That is zero already, unless an earlier call has used the array."""
    (pair, *others), target, array = w.arguments(binding), binding.target, w.flow.shape(binding.arguments[0])
    result = w.emit(binding.operator, [w.field(pair, 0), *others], w.type_of(target), name=target.name)
    if not others:
        return result
    home = w.field(pair, 1), others[0]
    if reads(binding.operator):
        loaded(w, target, home)
        return stable(w, array, result)
    if w.steps is not None and array in w.layout.escaping:
        w.adjoints.poke(home, zeros(w, array.item()))
    w.later(lambda: w.adjoints.poke(home, zeros(w, array.item())))
    stored(w, binding.arguments[2], home)
    return result


def stable(w: Writer, container: Shape, result: Atom) -> Atom:
    return result if container in w.layout.written else w.residuals.having(Role.STABLE, result)


def without_copying(w: Writer, marker: str, source: Atom, target: Var) -> Atom | None:
    """An input array that nothing can change serves as it is, and its shadow is its gradient. So with a variant
    that is linear."""
    layout, own, theirs = w.layout, w.flow.shape(target), w.flow.shape(source)
    if own in layout.linear or theirs in layout.linear:
        return w.atom(source) if marker == "#track" else w.adjoints.of(layout.leaves(source)[0])
    if marker == "#track" and layout.is_shadowed(own) and not layout.changed(theirs):
        if layout.written.isdisjoint([own, theirs]) and own not in layout.escaping:
            values = w.atom(source)
            return w.pack([values, shadow(w, target, w.prim("Array.length", values))])
    elif marker == "#adjoint" and layout.is_shadowed(theirs) and not layout.changed(own):
        return w.field(w.atom(source), 1) if theirs not in layout.escaping and not layout.kept else None
    return None


def rewrite(w: Writer, binding: Binding) -> Atom | None:
    """A binding that makes data, takes it apart, or stores or loads it. None for any other."""
    operator, arguments, target = binding.operator, binding.arguments, binding.target
    accesses, stores = reads(operator) or writes(operator), writes(operator) or operator in _FILLING
    match operator:
        case c.Prim("==") if w.layout.is_shadowed(w.flow.shape(arguments[0])):
            return w.prim("==", *[w.field(pair, 0) for pair in w.arguments(binding)])
        case c.MakeTuple():
            return w.pack(w.arguments(binding), target.name)
        case c.Field(index):
            return w.field(w.atom(arguments[0]), index, target.name)
        case c.MakeArray() | c.Prim("Array.make") if w.layout.is_shadowed(w.flow.shape(target)):
            return make_array(w, binding)
        case c.Prim(name) if (name == "Array.length" or accesses) and w.layout.is_shadowed(w.flow.shape(arguments[0])):
            return access(w, binding)
        case c.Construct() | c.MakeArray() | c.Prim() if not isinstance(operator, c.Prim) or stores:
            boxed = [box(w, *pair) for pair in zip(arguments, w.flow.ports[binding], strict=True)]
            return w.emit(operator, boxed, w.type_of(target), name=target.name)
        case c.Prim() if reads(operator):
            place = w.arguments(binding)
            held = w.emit(operator, place, place[0].type.arguments[0], name=target.name)
            return unbox(w, stable(w, w.flow.shape(arguments[0]), held), target)
    return None
