"""The process in which a script runs under `run`: its options, its seed, starting it again, and how it ends."""
