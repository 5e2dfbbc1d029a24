"""The flags that a launch takes from a record: on a resume, for an evaluation, and with `--hparams_from`."""
