"""Restores what NumPy, pandas, protobuf, PyYAML, Gin and py-cpuinfo have removed or changed since 2020."""
