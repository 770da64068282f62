"""Image scanning microscopy: PSFs, self-calibration and reconstruction."""
