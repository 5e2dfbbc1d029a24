"""What happens around the training steps. `core` works with any Estimator, and the rest applies it to a workload."""
