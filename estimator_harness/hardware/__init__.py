"""The environment, devices, precision, kernels and signals of a process, and its session and run config."""
