"""Segmentation of medical volumes: the `unet3d` and `nnunet` workloads, and the code that they share.

Both reproduce NVIDIA's trainers of the same names, which the code calls the original trainers. Whatever only mimics a
trainer is in a package named `original`.
"""
