"""Cells that are read out from every frame of a run, on a thread beside it."""
