"""Declares flags, and parses command lines and flagfiles into frozen settings."""
