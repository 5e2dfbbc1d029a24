"""The image classification workloads `resnet` and `efficientnet`, and the data, layers and metrics that they share."""
