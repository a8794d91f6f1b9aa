"""Measuring a model: protocols, the one evaluator, metrics and results."""
