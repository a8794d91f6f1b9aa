"""Networks over point clouds. They know nothing of meta-learning."""
