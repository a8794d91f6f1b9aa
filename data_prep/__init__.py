"""Turns meshes and point clouds into the HDF5 data sets that training reads."""
