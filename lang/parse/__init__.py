"""From text to the syntax tree. Start at `parser`."""
