"""Plans launches in this process, and writes the records that they would leave, without training."""

import dataclasses

from estimator_harness import Data, Flags, Schedule, UsageError, Workload, flag
from estimator_harness.engine.core.guarantee import Guarantee
from estimator_harness.engine.training import launch_record
from estimator_harness.planning.cache import PlanningCache
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.planner import make_plan
from estimator_harness.run_folder import history, records
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.history_events import End

SHAPES = {"embedding": [30, 8]}
"""The variables that every checkpoint is taken to hold."""


class Own(Flags):
    epochs: int = flag(4)
    steps: int | None = flag(None)
    save_every: int = flag(5, on_resume="free")
    rate: float = flag(0.1)
    preset: str = flag("none")
    batch_size: int = flag(2, per_replica=True)
    fold: int = flag(0, on_resume="fixed")
    folds: int = flag(5)
    depth: int = flag(1)
    vocabulary: str | None = flag(None)
    corpus: str = flag("news")
    words: int = flag(100)
    options: str = flag("")
    pin: int = flag(0, secret=True)
    resume: bool = flag(False, replayed=False)

    def __post_init__(self):
        if self.fold >= self.folds:
            raise UsageError(f"--fold={self.fold} is not among --folds={self.folds}.")


def _data(settings):
    return Data(
        train=lambda: None,
        validation=lambda: None,
        batch_size=settings.batch_size * settings.replica_count,
        facts={"words": min(settings.words, 70) - 1},
        params={"model": {"en-coder": {"depth": settings.depth}}},
        fixed_params=["model"],
        details={"scale": 255},
    )


def _schedule(settings, _):
    total = settings.steps or 10 * settings.epochs
    return Schedule(total, save_steps=range(0, total, settings.save_every))


WORKLOAD = Workload(
    name="planned",
    flags=[Own],
    implied=lambda settings: {"preset": {"rate": 0.9}} if settings.preset == "fast" else {},
    model_fn=lambda: None,
    data=_data,
    schedule=_schedule,
    exports=lambda settings, data: [],
)


def planned(run, *words, ranks=1, damaged=(), cache=None, **fields):
    """Plans a launch of `WORKLOAD` with `fields` replaced, skipping the checkpoints of the `damaged` steps."""
    workload = dataclasses.replace(WORKLOAD, **fields)
    flag_set, words = workload.flag_set(), [f"--model_dir={run}", *words]
    given = flag_set.read(words)
    invocation = Invocation(workload=workload, flag_set=flag_set, argv=words, given=given, rank_count=ranks)
    skipped = {Checkpoint(run, step): "it is cut short" for step in damaged}
    return make_plan(invocation, skipped, read_shapes=lambda prefix: SHAPES, cache=cache or PlanningCache())


def launched(run, *words, saves=None, ended="stopped", **options):
    """Records a launch that saves step `saves`. If `ended` is None, it is killed."""
    plan = planned(run, *words, **options)
    run.mkdir(exist_ok=True)
    line = launch_record.start_line(plan, {}, Guarantee("exact", "") if plan.start and plan.steps else None)
    number = records.begin_launch(run, plan.invocation.flag_set, line)
    if saves:
        (run / f"model.ckpt-{saves}.index").touch()
    if ended:
        history.append(run, number, End(ended=ended, last_step=saves or plan.first_step))
    return plan
