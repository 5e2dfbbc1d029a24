"""Decides what a launch will do, from its settings and its run folder.

Start with `planner.make_plan`. It drafts a `plan.Plan` with the steps in `steps/`, and compares the draft with the run
that the launch continues. `inheritance/` fills in the flags that come from a run's record.

Nothing here imports TensorFlow, so a mistake is reported at once. Only if the machine's GPUs must be counted does the
`hardware` layer load it.
"""
