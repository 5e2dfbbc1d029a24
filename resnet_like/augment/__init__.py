"""The image augmentation that both workloads share. Every random draw is stateless and comes from a key."""
