"""`doctor PATH`: finds what will not work under `run --tf1`, without running or importing the user's code."""
