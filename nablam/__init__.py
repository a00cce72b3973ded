"""Nablam: a small differentiable functional language."""
