"""The positions of an experiment in the window: their list, and the map of the slide."""
