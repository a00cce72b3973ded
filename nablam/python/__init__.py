"""Nablam from Python. The public names are those of the package `nablam`."""
