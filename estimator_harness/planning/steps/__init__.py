"""The steps of planning, one in each module. `planning.draft` and `planning.planner` call them in order."""
