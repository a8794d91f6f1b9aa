"""Classifying a user's own clouds."""
