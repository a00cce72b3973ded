"""The stages of a program for people and tools: as text, as differences, as JSON and as a page."""
