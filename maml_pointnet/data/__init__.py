"""The data set, its splits, episodes and augmentation."""
