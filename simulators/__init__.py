"""A specimen, and devices that image it through the drivers' protocols."""
