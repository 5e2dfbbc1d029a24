"""The `efficientnet` workload: flags and checkpoints of NVIDIA's EfficientNet trainer."""
