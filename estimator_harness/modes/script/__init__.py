"""What happens inside a user's own script under `run`: its launches are recorded, and its log is tidied."""
