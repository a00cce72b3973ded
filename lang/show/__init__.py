"""From any stage back to text that parses. Start at `listing`."""
