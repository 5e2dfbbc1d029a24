"""Runs trained EfficientNet weights: evaluation, prediction and export."""
