"""What `unet3d` reproduces from NVIDIA's UNet3D trainer: its flags, log, scores, benchmarks and checkpoint names."""
