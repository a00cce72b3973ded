"""From the typed syntax tree to the core IR: `mono`, `derive` and `anf`, in that order."""
