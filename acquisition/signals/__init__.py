"""Stimuli and sampled inputs, on the clock that triggers the cameras."""
