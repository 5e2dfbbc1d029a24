"""Makes each kind of Estimator call for a script: it answers the call from the journal, or runs and journals it."""
