"""Random actions in the real window, while other processes keep every core busy.

python -m benchmarks.monkey [RIG [ACTIONS [SEED [SPINNERS]]]]

The window must go on answering, raise nothing, and end every Stop in darkness.
"""
