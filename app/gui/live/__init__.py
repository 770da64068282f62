"""The views and tools of a running microscope."""
