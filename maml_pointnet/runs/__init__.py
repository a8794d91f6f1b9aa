"""What is stored: the run folder, its checkpoints and log, and a trained model."""
