"""The result of `traces`. A neuron is a row of its tables, and people call row n "neuron n + 1"."""
