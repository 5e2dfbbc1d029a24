"""The process around the Estimator: environment, devices, session and run config, ranks."""
