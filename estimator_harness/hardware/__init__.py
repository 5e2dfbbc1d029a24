"""Sets up a process: its environment, devices, precision, kernels, signal handling, session config and run config."""
