"""The `unet3d` workload, and its BraTS records."""
