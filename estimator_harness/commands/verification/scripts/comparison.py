"""Compares two runs of a script, and says what they have in common or why they differ."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from estimator_harness.commands.verification.scripts.messages import Log, Step
from estimator_harness.run_folder import checkpoints, history
from estimator_harness.run_folder.history_events import Lowered


class Run(NamedTuple):
    """The folder of one run, and the log of each of its launches."""

    folder: Path
    logs: Sequence[Log]

    @property
    def model_dirs(self) -> list[str]:
        """The folders of the Estimators that trained, relative to `folder`."""
        return list(dict.fromkeys(step.model_dir for log in self.logs for step in log.steps))

    @property
    def results(self) -> dict[tuple[str, str, int | None], set[str]]:
        found = defaultdict(set)
        for result in (result for log in self.logs for result in log.results):
            found[result.model_dir, result.name, result.step].add(result.digest)
        return dict(found)


def shown(model_dir: str) -> str:
    return str(Path("{dir}", model_dir))


def first_difference(unbroken: Run, killed: Run) -> str | None:
    """Describes the first difference in the weights, results and exports, or returns None if there is none."""
    from estimator_harness.commands.verification.scripts import products

    for model_dir in dict.fromkeys([*unbroken.model_dirs, *killed.model_dirs]):
        if found := products.weights_difference(unbroken.folder / model_dir, killed.folder / model_dir):
            return f"In {shown(model_dir)}, {found}."
    found = results_difference(unbroken, killed) or products.exports_difference(unbroken.folder, killed.folder)
    return found and f"The weights are equal, but {found}."


def results_difference(unbroken: Run, killed: Run) -> str | None:
    """Describes the first result that differs. Where the clock chooses the steps to evaluate, these may differ."""
    ours, theirs = unbroken.results, killed.results
    for key in {**ours, **theirs}:
        model_dir, name, step = key
        subject = f"{name}{'' if step is None else f' at step {step}'} of {shown(model_dir)}"
        if key in ours and key in theirs:
            if ours[key] != theirs[key]:
                return f"the runs differ in {subject}"
        elif step is None or not unbroken.logs[0].uses_clock:
            return f"only the {'unbroken' if key in ours else 'killed'} run has {subject}"
    return None


def what_is_equal(unbroken: Run, killed: Run) -> str:
    from estimator_harness.commands.verification.diagnosis import tensor_count
    from estimator_harness.commands.verification.scripts import products

    parts = [
        f"all {tensor_count(newest)} tensors of step {newest.step} in {shown(model_dir)}"
        for model_dir in unbroken.model_dirs
        if (newest := checkpoints.newest(unbroken.folder / model_dir))
    ]
    steps = [key[2] for key, digests in unbroken.results.items() if key in killed.results for _ in digests]
    counts = {
        ("evaluation", "evaluations"): len(steps) - steps.count(None),
        ("set of predictions", "sets of predictions"): steps.count(None),
        ("export", "exports"): sum(map(len, products.exports_in(unbroken.folder).values())),
    }
    parts += [f"{count} {nouns[count > 1]}" for nouns, count in counts.items() if count]
    return listed(parts)


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def lowered_guarantee(folder: Path, model_dirs: Sequence[str]) -> str | None:
    """Returns the first guarantee below `exact` in a run's histories, with its reason, or None if there is none."""
    for model_dir in model_dirs:
        launches = history.read(folder / model_dir)
        if not launches:
            return f"none, because {shown(model_dir)} has no history"
        for launch in launches:
            if launch.start.guarantee not in (None, "exact"):
                return f"{launch.start.guarantee}: {launch.start.guarantee_reason}"
            for event in launch.between:
                if isinstance(event, Lowered):
                    return f"not exact from step {event.step}: {event.reason}"
    return None


def likely_cause(unbroken: Run, repeated: Run, killed: Run) -> str:
    """Returns the likeliest reason why the killed run differs. `repeated` is a second unbroken run."""
    if first_difference(unbroken, repeated):
        step = _first_other_loss(unbroken, repeated.logs[0])
        where = f", first in the loss of {_place(step)}" if step else ", though their losses are equal"
        return (
            f"the script does not repeat even without a kill: two unbroken runs with one seed differ too{where}. "
            "Look for the clock, os.urandom, a library's own generator, and threads or processes that race."
        )
    for log in killed.logs[1:]:
        if step := _first_other_loss(unbroken, log):
            return (
                f"state that the resume does not restore. Two unbroken runs agree, but the launch that resumed at "
                f"{_place(log.steps[0])} has another loss at {_place(step)}. Look for values that the script keeps "
                "outside variables and hooks, and for files that it reads back."
            )
    return (
        "the script's own decisions, since two unbroken runs agree and all losses are equal. Look for code that "
        "depends on the clock, or on what it finds in its folders."
    )


def _first_other_loss(unbroken: Run, log: Log) -> Step | None:
    losses = {(step.model_dir, step.start): step.loss for step in unbroken.logs[0].steps}
    return next((step for step in log.steps if losses.get((step.model_dir, step.start), step.loss) != step.loss), None)


def _place(step: Step) -> str:
    return f"step {step.start + 1} of {shown(step.model_dir)}"
