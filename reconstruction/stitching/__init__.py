"""Joining the tiles of a mosaic. Places and offsets are (y, x), in pixels."""
