"""How the files of a run folder are written and read safely: atomic writes, and logs in JSON Lines."""
