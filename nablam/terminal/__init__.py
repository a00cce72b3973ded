"""Colours, messages and progress, for a person at a terminal."""
