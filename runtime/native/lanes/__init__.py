"""Loops that the pass `lanes` has marked, as vector code: several turns at once, one in each lane.

`plan.py` finds which values differ between the lanes, `costs.py` which loop of a nest gains most, and `emit.py` writes
it in the terms of `lanes.h`. Where a check fails, or the lanes cannot keep together, the vector code *leaves* its
turns and all later ones to the plain loop that follows it. So an error comes at its own turn.
"""
