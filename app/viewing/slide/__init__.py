"""The map of the slide, without Qt: what was seen, where it lies, and where a run will go."""
