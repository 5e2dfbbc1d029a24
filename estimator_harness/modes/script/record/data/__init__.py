"""Fingerprints the data that a script's input reads, and compares it with the recorded data."""
