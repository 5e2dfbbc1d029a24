"""The process around the Estimator: environment, devices, precision, session and run config, signals."""
