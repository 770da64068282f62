"""Holding the focus and the field during a run."""
