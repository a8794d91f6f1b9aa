"""Splits, episodes and augmentation."""
