"""What workloads may use to read, check, cache and write files."""
