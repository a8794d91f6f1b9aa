"""Few-shot methods as pure functions. They know no particular network."""
