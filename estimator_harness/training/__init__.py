"""Carries a plan out with the Estimator: training, evaluation, benchmark and export."""
