"""A primitive of one's own: one row gives its type, its value, its slope and its C text.

nablam eval --plugin examples/cube_root.py 'grad cube_root 8.0'
"""

import math

from nablam.lang.primitives import Primitive

# In a slope, `x` is the operand and `y` the result.
PRIMITIVES = [Primitive("cube_root", "float -> float", math.cbrt, ("1.0 / (3.0 * y * y)",), c="cbrt({0})")]
