"""Runs the `resnet` workload as `python -m resnet_like`."""

from estimator_harness import main
from resnet_like.resnet.workload import build

raise SystemExit(main(workload=build()))
