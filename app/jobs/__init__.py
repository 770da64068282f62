"""Whole tasks, which the command line, the window and scripts all call."""
