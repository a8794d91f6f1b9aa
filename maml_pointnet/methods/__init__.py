"""MAML and its baselines, as pure functions. They know no particular network."""
