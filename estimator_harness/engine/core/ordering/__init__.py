"""Edits a finished graph so that a step's arithmetic depends neither on thread timing nor on what else is fetched."""
