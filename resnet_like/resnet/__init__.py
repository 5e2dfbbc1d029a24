"""The `resnet` workload: ResNet and Assemble-ResNet, with the flags and checkpoints of the Assemble-ResNet trainer."""
