"""The `photonloom` command."""
