from estimator_harness import main
from unet3d.unet.workload import build

raise SystemExit(main(workload=build()))
