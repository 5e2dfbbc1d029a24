"""What the tests share: ways to launch the harness, tiny data sets, and workloads and scripts to run."""
