"""One small protocol per kind of device, and the drivers that implement them."""
