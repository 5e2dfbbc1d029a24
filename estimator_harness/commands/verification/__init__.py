"""The `verify` command, which proves that one command line resumes bit for bit."""
