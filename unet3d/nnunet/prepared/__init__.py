"""The folders that `prepare decathlon` writes: their arrays, their config, and whether they fit a network."""
