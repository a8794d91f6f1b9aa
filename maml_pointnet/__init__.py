"""Few-shot point-cloud classification with a PointNet meta-trained by MAML."""
