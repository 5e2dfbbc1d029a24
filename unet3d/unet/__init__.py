"""The `unet3d` workload, and the BraTS records that it reads."""
