"""Recordings, BrightEyes files and TIFF."""
