"""What `nnunet` reproduces or reads from NVIDIA's nnU-Net trainer: its flags, log, folders, pickles and checkpoints."""
