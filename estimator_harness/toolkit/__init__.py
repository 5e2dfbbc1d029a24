"""Public tools with which workloads read, check, cache and write files."""
