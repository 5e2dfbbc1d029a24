"""The names of the variables that `nnunet` needs only for training."""

EPOCH_LOSS = "epoch_loss"
"""The name of the variable that holds the sum and the count of the current epoch's losses."""


def is_training_only(name: str) -> bool:
    return (
        name == EPOCH_LOSS
        or name.startswith("deep_supervision_heads/")
        or name.endswith(("/m", "/v", "/momentum", "/slow"))
    )
