"""Defines what `verify run` asks of each launch of the script, and what the launch reports back."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

REQUEST_VARIABLE = "ESTIMATOR_HARNESS_VERIFY"
"""The environment variable that holds a launch's `Request`."""


class Kill(NamedTuple):
    """A signal that the launch sends to itself, once an Estimator has reached `step`."""

    signal: int
    during: Literal["train", "evaluate"]
    model_dir: str
    step: int


@dataclass(frozen=True)
class Request:
    folder: str
    """The folder for which `{dir}` stands."""
    writable: list[str]
    """The other paths to which the script may write."""
    log_file: str
    kill: Kill | None = None
    most_steps: int = 0
    """The number of steps after which the launch stops itself with SIGTERM, or 0 for no limit."""
    most_seconds: float = 0
    """The time from the first step after which the launch stops itself with SIGTERM, or 0 for no limit."""

    def to_text(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_text(cls, text: str) -> "Request":
        fields = json.loads(text)
        return cls(**{**fields, "kill": fields["kill"] and Kill(*fields["kill"])})

    def report(self, kind: str, *values: Any) -> None:
        """Appends an entry to the log, in one write, so that a kill leaves it whole."""
        descriptor = os.open(self.log_file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.write(descriptor, f"{json.dumps([kind, *values])}\n".encode())
        os.close(descriptor)


class Step(NamedTuple):
    model_dir: str
    start: int
    """The global step before this step."""
    session: int
    """The number of the launch's training session, which changes with each `train` call that runs."""
    loss: str
    """A digest of the step's loss."""


class Result(NamedTuple):
    """What a call of `evaluate` or `predict` gave to the script."""

    model_dir: str
    name: str
    """A phrase such as "the evaluation" or "the predictions"."""
    step: int | None
    digest: str


class Log(NamedTuple):
    """What one launch has reported."""

    steps: list[Step]
    results: list[Result]
    evaluations: list[tuple[int, Kill]]
    """For each evaluation that really ran, the number of steps before it, and the kill that would hit it."""
    kill: Kill | None
    """The signal that the launch sent to itself, with the step at which it did."""
    refusal: str | None
    """Why the launch was stopped before it could write outside the temporary folder."""
    uses_clock: bool
    """Whether `train_and_evaluate` chooses the steps of its evaluations by the clock."""

    @classmethod
    def read(cls, path: Path) -> "Log":
        entries = [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []

        def of(kind: str) -> list[list[Any]]:
            return [values for each, *values in entries if each == kind]

        return cls(
            steps=[Step(*values) for values in of("step")],
            results=[Result(*values) for values in of("result")],
            evaluations=[(count, Kill(*kill)) for count, kill in of("evaluating")],
            kill=next((Kill(*values) for values in of("kill")), None),
            refusal=next((text for (text,) in of("refusal")), None),
            uses_clock=bool(of("clock")),
        )
