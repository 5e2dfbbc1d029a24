"""Programs that run the harness with instruments added, each in a process of its own."""
