"""The `resnet` workload: flags and checkpoints of the Assemble-ResNet trainer."""
