"""Finding the shadows of a slice with a trained network. Light runs along the rows."""
