"""Training on several processes or devices: ranks, replicas and the exchange of gradients."""
