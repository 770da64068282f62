"""Model files, and the weights that ship with Photonloom."""
