"""Optimisations of loops, on the last stages. None changes what a program prints, or where it fails.

The one freedom that they take is the order in which an adjoint is summed, which no source spells out.

| Pass | File | What it does |
| `fuse` | `fuse.py`, `slots.py` | makes one loop of a loop that fills an array and one that reads it |
| `lanes` | `lanes.py` | marks the loops whose turns may run side by side |
| `blas` | `blas.py` | takes up or drops the library's offers to use a BLAS |

They ask `aliases.py` which arrays may be the same, `footprints.py` what code touches, and `sizes.py` how often
it turns.
"""
