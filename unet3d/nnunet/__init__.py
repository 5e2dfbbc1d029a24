"""The `nnunet` workload, its plans and its prepared data."""
