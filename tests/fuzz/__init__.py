"""Random programs, and the checks that hold the compiler to its reference semantics on them."""
