"""Finds the objects in a sensor's frame, by geometry alone. It does not import JAX."""
