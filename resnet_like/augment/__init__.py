"""Augmentation that both workloads share. Every draw is stateless, and comes from a key."""
