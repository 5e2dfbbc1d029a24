"""Finds the cases to predict, saves their probabilities, and scores saved predictions."""
