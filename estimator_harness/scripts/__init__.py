"""Users' own Estimator scripts, run unchanged."""
