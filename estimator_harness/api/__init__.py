"""The values that a workload is made of, and the result of a launch."""
