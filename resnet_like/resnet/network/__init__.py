"""The ResNet networks: their table of depths, their residual blocks, and the image sizes that they accept."""
