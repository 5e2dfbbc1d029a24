"""What both workloads reproduce from NVIDIA's trainers: how a log file is continued, and the benchmark figures."""
