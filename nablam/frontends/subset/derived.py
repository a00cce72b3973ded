"""A call of a derivative: its input goes out as data, and comes back in inside the function."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from nablam.frontends.derivatives import Derivative, chained
from nablam.frontends.subset import arrays
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.conversions import alike, as_direction, inward, outward, require_shapes
from nablam.frontends.subset.kinds import FLOAT, FLOAT64, Refused, describe
from nablam.frontends.subset.writer import Code, Writer, parts, tuple_code
from nablam.frontends.terms import call

_OF_A_FLOAT = ("grad", "value_and_grad", "hessian", "hvp")


class Back(NamedTuple):
    """The code of a backpropagator, whose closure holds Nablam's and the result: the data that it takes and gives."""

    y: k.Kind
    x: k.Kind


def pulled_back(w: Writer, back: Back, function: Code, value: Code, cotangent: Code) -> Code:
    direction = _direction(w, "pullback", cotangent, back.y)
    slopes = w.let(call(function.term, direction.term), back.x)
    require_shapes(w, direction, value, _misfit("pullback"))
    return inward(w, slopes, back)


def derived(w: Writer, derivative: Derivative, f: Callable[[Sequence[Code]], Code], given: Sequence[Code]) -> Code:
    try:
        derivative = derivative.of(len(given) - derivative.directions)
    except TypeError as failure:
        raise Refused(f"what `{derivative.name}` returns cannot take these arguments: {failure}") from None
    if blocks := derivative.blocks():
        return tuple_code([chained(chain, f, partial(derived, w))(given) for chain in blocks])
    name, several = derivative.name, isinstance(derivative.argnums, tuple)
    arguments, directions = derivative.split([w.named(code) for code in given])
    chosen = [arguments[index] for index in derivative.chosen]
    x = outward(w, tuple_code(chosen) if several else chosen[0], floats=True)

    def body(data: Code) -> Code:
        own = inward(w, data, derivative, x.kind)
        changed = dict(zip(derivative.chosen, parts(own) if several else [own], strict=True))
        y = w.present(f([changed.get(index, code) for index, code in enumerate(arguments)]))
        y = outward(w, arrays.only_item(w, y) if name in _OF_A_FLOAT else y, floats=True)
        if name in _OF_A_FLOAT and y.kind not in (FLOAT, FLOAT64):
            raise Refused(f"for `{name}`, the result must be a float, not {describe(y.kind)}")
        return y

    if name == "diff" and x.kind not in (FLOAT, FLOAT64):
        raise Refused(f"for `diff`, the input must be a float, not {describe(chosen[0].kind)}")
    function, y = w.function([x.kind], body)
    directions = [_direction(w, name, code, y if name == "vjp" else x.kind) for code in directions]
    term = call(name, function, x.term, *[code.term for code in directions])
    if name in ("jacobian", "hessian"):
        return w.run("Tensor.of_rows", k.Array(FLOAT64, 2), term)
    if name == "pullback":
        value, back = parts(w.let(term, k.Tuple((y, k.Function(w.kinds.label(Back))))))
        return tuple_code([inward(w, value, derivative, y), tuple_code([back, value], k.Closure(Back(y, x.kind)))])
    results = {"diff": [y], "jvp": [y, y], "vjp": [y, x.kind], "value_and_grad": [y, x.kind]}.get(name, [x.kind])
    result = w.let(term, k.Tuple(tuple(results)) if len(results) > 1 else results[0])
    for direction in directions:
        require_shapes(w, direction, parts(result)[0] if name == "vjp" else x, _misfit(name))
    return inward(w, result, derivative, "result", y)


def _side(name: str) -> str:
    return "result" if name in ("vjp", "pullback") else "input"


def _misfit(name: str) -> str:
    return f"for `{name}`, each array of the direction must have the shape that it has in the {_side(name)}"


def _direction(w: Writer, name: str, code: Code, like: k.Kind) -> Code:
    data = outward(w, as_direction(w, code, like), floats=True)
    if not alike(data.kind, like):
        what = _side(name)
        raise Refused(f"for `{name}`, the direction must have the form of the {what}, but it is {describe(code.kind)}")
    return data
