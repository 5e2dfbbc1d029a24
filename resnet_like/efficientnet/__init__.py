"""The `efficientnet` workload: EfficientNet B0 to B7 and V2-S, with the flags and checkpoints of NVIDIA's trainer."""
