"""What a program is: its syntax, its types, the core IR, the primitives and the library."""
