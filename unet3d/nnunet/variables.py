"""Our variables' names, and how the original's Keras checkpoints map to them."""

EPOCH_LOSS = "epoch_loss"


def is_training_only(name: str) -> bool:
    return (
        name == EPOCH_LOSS
        or name.startswith("deep_supervision_heads/")
        or name.endswith(("/m", "/v", "/momentum", "/slow"))
    )
