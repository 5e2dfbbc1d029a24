from estimator_harness import main
from resnet_like.resnet.workload import build

raise SystemExit(main(workload=build()))
