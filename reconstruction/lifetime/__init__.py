"""Lifetime imaging: responses, phasors, s²FLISM and unmixing."""
