"""The training loop, its run folder and its devices."""
