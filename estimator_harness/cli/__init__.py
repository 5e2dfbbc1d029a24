"""From `argv` to a workload or a command, and from its outcome to an exit status."""
