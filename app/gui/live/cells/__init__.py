"""The live cells of a run in the window, beside its stimuli and inputs."""
