"""Judging how well frames are focused, and where a sweep of the focus peaks."""
