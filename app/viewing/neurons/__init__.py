"""Neurons as outlines and as curves in time, for any window that shows them."""
