"""From the syntax tree to a typed one. Start at `typed`."""
