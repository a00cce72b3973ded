"""The markers of `ad`: stand-ins, where a float becomes active or stops being so, that each strategy gives a meaning.

They are only in the steps of that pass. No program can name one, and none runs. Those around a block are `core.Region`.
"""

from nablam.lang.primitives.row import Effect, Primitive

_SIGNATURES = {
    "#start": "bool -> unit",  # A call, in reverse mode or not, that lasts to the end of the block.
    "#primal": "float -> float",  # The value, as a constant to that call.
    # Forward mode: give an input its tangent, and read that of an output.
    "#perturb": "float -> float -> float",
    "#tangent": "float -> float",
    # Reverse mode: make an input, add to the adjoint of an output, and read that of an input.
    "#track": "float -> float",
    "#seed": "float -> float -> unit",
    "#adjoint": "float -> float",
    # Taylor mode: make the input for an order, read one derivative of the output, and ask whether a float has any.
    "#variable": "float -> int -> float",
    "#derivative": "float -> int -> float",
    "#varies": "float -> bool",
}

# Their order matters to the strategies, so nothing may move, share or drop one.
ROWS = [Primitive(name, signature, effect=Effect.WRITES, noun=name[1:]) for name, signature in _SIGNATURES.items()]
