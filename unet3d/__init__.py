"""Segmentation of medical volumes: the `unet3d` and `nnunet` workloads, and what they share."""
