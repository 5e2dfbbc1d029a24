"""The `nnunet` workload, and the commands that prepare its data and score its predictions."""
