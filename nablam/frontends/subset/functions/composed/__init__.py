"""The functions that are written in the subset itself, on top of the others. None of this runs as Python.

Each is translated in the place of its call, so it may return only where the `if`s around are decided while
translating. One that `fuses` must use each array that it takes only once.
"""

from nablam.frontends.subset.functions.composed import axes, items, making, matrices, python, shapes

__all__ = ["axes", "items", "making", "matrices", "python", "shapes"]
