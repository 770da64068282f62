"""The activity of known cells, a volume at a time and as it arrives."""
