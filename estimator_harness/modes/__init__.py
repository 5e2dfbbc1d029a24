"""Runs one launch from its start to its end.

`launch` makes the plan, and `execute` hands it to one mode: `train`, `evaluate`, `export`, `benchmark` or `dry_run`.
`script` holds what runs inside a user's own script instead.
"""
