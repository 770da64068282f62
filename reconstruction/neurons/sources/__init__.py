"""The sources of a movie: cells, told apart from each other, from the neuropil and from noise."""
