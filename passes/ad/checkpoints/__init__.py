"""Checkpoints: which may run their function again, and how."""
