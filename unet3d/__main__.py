"""Runs the `unet3d` workload as `python -m unet3d`."""

from estimator_harness import main
from unet3d.unet.workload import build

raise SystemExit(main(workload=build()))
