"""Products, `einsum`, and the functions of `linalg`."""

import ast
from collections import Counter
from functools import partial, reduce

import numpy as np

from nablam.frontends.subset import arrays, operators
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.functions.table import defines
from nablam.frontends.subset.kinds import FLOAT64, Array, Refused
from nablam.frontends.subset.writer import NONE, Code, Writer, constant, static, tuple_code
from nablam.frontends.terms import call


def _floats(w: Writer, code: Code) -> Code:
    return arrays.exact(w, arrays.operand(w, code, FLOAT64))


@defines("matmul", fuses=True)
def _matmul(w: Writer, a: Code, b: Code) -> Code:
    left, right = arrays.kind_of(w, a), arrays.kind_of(w, b)
    if not (left.rank and right.rank):
        raise Refused("`@` takes arrays, and no scalar", "use `*`")
    if k.numpy_item(left.item, right.item) != FLOAT64:
        first, second = ("...ij" if left.rank > 1 else "j"), ("...jk" if right.rank > 1 else "j")
        result = "..." * (left.rank + right.rank > 2) + "i" * (left.rank > 1) + "k" * (right.rank > 1)
        product = _einsum(w, constant(f"{first},{second}->{result}"), arrays.stored(w, a), arrays.stored(w, b))
        return arrays.operand(w, product, k.numpy_item(left.item, right.item))
    a, b = _floats(w, a), _floats(w, b)
    if left.rank == right.rank == 1:
        return w.run("Tensor.dot", FLOAT64, arrays.delayed(w, a), arrays.delayed(w, b))
    if left.rank == 1:
        return _matmul(w, w.apply(constant(np.swapaxes), [b, constant(-1), constant(-2)]), a)
    if right.rank == 1:
        product_ = call("Tensor.matvec", arrays.delayed(w, a), arrays.delayed(w, arrays.stored(w, b)))
        return arrays.made(w, product_, FLOAT64, left.rank - 1)
    rank, tensors = max(left.rank, right.rank), [arrays.tensor(w, a), arrays.tensor(w, b)]
    return w.run("Tensor.matmul" if rank == 2 else "Tensor.batch_matmul", Array(FLOAT64, rank), *tensors)


@defines("einsum")
def _einsum(w: Writer, subscripts: Code, *operands: Code, optimize: Code = NONE) -> Code:
    """Each operand is a view with the axes of the whole sum, and their product is reduced in one loop."""
    inputs, arrow, output = str(static(subscripts, "the subscripts")).replace(" ", "").partition("->")
    ranks = [arrays.kind_of(w, code).rank for code in operands]
    if len(words := inputs.split(",")) != len(operands):
        raise Refused(f"the subscripts are for {len(words)} operands, and there are {len(operands)}")
    extra = [rank - len(word.replace("...", "")) for word, rank in zip(words, ranks, strict=True)]
    batch = "".join(chr(ord("α") + index) for index in range(max(extra)))
    words = [word.replace("...", batch[len(batch) - count :]) for word, count in zip(words, extra, strict=True)]
    once = sorted(letter for letter, count in Counter("".join(words)).items() if count == 1 and letter not in batch)
    output = output.replace("...", batch) if arrow else batch + "".join(once)
    letters = [*dict.fromkeys(output + "".join(words))]
    if [*map(len, words)] != ranks or len({*output}) < len(output) or not {*output} <= {*"".join(words)}:
        raise Refused("these subscripts do not fit the axes of the operands")
    for word, code in zip(words, operands, strict=True):
        for axis, letter in enumerate(word):
            if (first := word.index(letter)) != axis:
                same = call("=", arrays.length(w, code, first).term, arrays.length(w, code, axis).term)
                w.require(same, f"the axes that are called `{letter}` differ in length")
    views = [
        arrays.arranged(w, code, len(letters), [*map(letters.index, word)])
        for word, code in zip(words, operands, strict=True)
    ]
    product = reduce(partial(operators.binary, w, ast.Mult()), views)
    summed = tuple_code([constant(axis) for axis in range(len(output), len(letters))])
    return w.apply(constant(np.sum), [product, summed]) if len(letters) > len(output) else product


def _matrix(w: Writer, a: Code) -> Code:
    if arrays.kind_of(w, a).rank != 2:
        raise Refused(f"a matrix is needed here, not {k.describe(a.kind)}")
    return Code(arrays.tensor(w, _floats(w, a)), Array(FLOAT64, 2))


def _solved(function: str, w: Writer, a: Code, b: Code) -> Code:
    rank = arrays.kind_of(w, b).rank
    sides = arrays.tensor(w, _floats(w, b)) if rank == 1 else _matrix(w, b).term
    return arrays.made(w, call(function, _matrix(w, a).term, sides), FLOAT64, rank)


defines("numpy.linalg.solve")(partial(_solved, "Tensor.solve"))
defines("numpy.linalg.cholesky")(lambda w, a: w.run("Tensor.cholesky", Array(FLOAT64, 2), _matrix(w, a).term))
defines("numpy.linalg.det scipy.linalg.det")(lambda w, a: w.run("Tensor.det", FLOAT64, _matrix(w, a).term))


@defines("own.solve_lower")
def solve_lower(w: Writer, a: Code, b: Code = NONE) -> Code:
    """It reads only the lower triangle."""
    return _solved("Tensor.solve_lower", w, a, b)


@defines("numpy.linalg.slogdet")
def _slogdet(w: Writer, a: Code) -> Code:
    result = type(np.linalg.slogdet(np.eye(1)))
    form = k.Form(result, result._fields) if hasattr(result, "_fields") else k.TUPLE
    return w.run("Tensor.slogdet", k.Tuple((FLOAT64, FLOAT64), form), _matrix(w, a).term)
