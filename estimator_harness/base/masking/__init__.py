"""Recognizes passwords, keys and tokens by their names and their shapes, and masks them in text."""
