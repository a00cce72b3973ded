"""The passes that find loops, so that derivatives and back ends see one form of them, `core.Loop`.

`promote` turns local refs into the states of loops, and `counted` turns recursion that counts into loops. `recursion`
goes the other way, for the passes that must leave a loop in the middle.
"""
