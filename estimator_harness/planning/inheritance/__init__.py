"""Fills in flags from a run's record: on a resume, for an evaluation or warm start, and with `--hparams_from`."""
