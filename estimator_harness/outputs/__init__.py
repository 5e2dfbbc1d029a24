"""What workloads write beside the run: files that a user asked for, and NVIDIA's log format."""
