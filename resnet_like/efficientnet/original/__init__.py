"""What only mimics NVIDIA's EfficientNet trainer: its modes and flags, log, config files and Keras checkpoints."""
