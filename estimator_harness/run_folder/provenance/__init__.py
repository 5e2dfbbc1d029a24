"""The machine, the packages and the repositories that a launch records."""
