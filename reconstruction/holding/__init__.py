"""Telling from pictures how far a specimen has drifted, and where it will be next."""
