"""What only mimics the Assemble-ResNet trainer: its log lines, its profiler's files and its remaining flags."""
