"""Timings of this project beside PyTorch and trimesh."""
