"""Keeps the record of one process's launch in one run folder, and says what its resume guarantees."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from estimator_harness.base.console import tell, warn
from estimator_harness.base.masking.text import mask_message
from estimator_harness.base.paths import AnyPath
from estimator_harness.base.strict_json import plain
from estimator_harness.modes.script.record import own_loop, refusal, start_event
from estimator_harness.modes.script.record.comparison import Comparison, pass_of
from estimator_harness.modes.script.record.data.changes import DataChanges, names_of
from estimator_harness.modes.script.record.data.log import DataLog
from estimator_harness.modes.script.record.data.reading import EVALUATION, TRAIN, Reading, reading_of
from estimator_harness.modes.script.record.values.changes import Places, value_changes
from estimator_harness.modes.script.record.values.in_force import Values, values_in_force
from estimator_harness.planning.changes import Change
from estimator_harness.run_folder import history
from estimator_harness.run_folder.code import imports
from estimator_harness.run_folder.code.launch_code import LaunchCode
from estimator_harness.run_folder.history_events import End, Event, Lowered

_UNCHANGED = "seed, values, data, code, threads, stack, CPU kind and kernels are unchanged"
_NOT_RECORDED = "the launch could not be fully recorded"
_run_folders: set[str] = set()


class ScriptLaunch:
    """The record of this process in one run folder. If the script changes its values, each phase is a launch.

    Its methods raise only `ResumeRefused`. Any other failure is a warning, because a script that trains under `python`
    must train under `run`.

    Args:
        folder: The Estimator's `model_dir`.
        runner: The `run` command before the script.
        seed: The seed of this process.
        allow_changes: Whether an unfinished run may go on with a flag left off or with other data.
        is_unfinished: Whether the folder has a pass through the script that did not finish.
    """

    def __init__(
        self, folder: AnyPath, *, runner: Sequence[str], seed: int, allow_changes: bool, is_unfinished: bool
    ) -> None:
        self.has_begun = False
        self.has_other_data = False
        """Whether training goes on with other data than the run had."""
        self._folder = folder.resolve()
        self._runner = runner
        self._seed = seed
        self._allow_changes = allow_changes
        self._is_unfinished = is_unfinished
        self._first_values: Values | None = None
        self._comparison: Comparison | None = None
        self._reasons: list[str] = []
        self._has_resumed = False
        self._has_failed = False
        self._was_refused = False
        self._number: int | None = None
        self._phase: tuple[Values, Mapping[str, Any]] | None = None
        self._waiting: list[Event] = []
        self._data_log = DataLog(self.note)
        self._compared_roles: set[str] = set()
        _run_folders.update((str(self._folder), str(folder)))
        own_loop.take_over(self._folder)

    @property
    def is_exact(self) -> bool:
        """Whether nothing is known that would make a resumed run differ from an unbroken one."""
        return not self._reasons

    def compare(self, estimator: Any) -> list[str]:
        """Returns how the values, the code and the packages have changed, and writes nothing. Call it before `begin`.

        Raises:
            ResumeRefused: The launch leaves off a flag that the unfinished run was given.
        """
        with self._warning_on_failure():
            self._first_values = _values_of(estimator)
            self._comparison = Comparison.of(self._folder, self._first_values, self._is_unfinished)
            if self._comparison and not (self._allow_changes or self._comparison.has_other_purpose):
                self._comparison.refuse_forgotten_flags()
            return self._comparison.differences() if self._comparison else []
        return [_NOT_RECORDED]

    def has_other_files(self) -> bool:
        """Returns whether a file that the unfinished run has read now has other content. Call `compare` first."""
        with self._warning_on_failure():
            comparison = self._comparison
            return bool(comparison and comparison.continues_pass and comparison.data.changes_on_disk().other)
        return True

    def begin(
        self,
        estimator: Any,
        graph: Any,
        *,
        numerics: Mapping[str, Any],
        not_exact: Sequence[str],
        is_restorable: bool,
        call: int | None = None,
        input_fn: Any = None,
    ) -> None:
        """Records a train call that is about to run, and at the first one prints the guarantee.

        Args:
            estimator: The Estimator that trains.
            graph: The finished training graph.
            numerics: All that must be equal in two launches for their sums to be rounded alike.
            not_exact: The caller's reasons why a resume is not exact.
            is_restorable: Whether more than the variables is restored, if there is a checkpoint.
            call: The call's number in the journal.
            input_fn: The script's own input function.

        Raises:
            ResumeRefused: The run is unfinished, and this launch has other data or leaves off a flag.
        """
        with self._warning_on_failure():
            values, numerics = _values_of(estimator), plain(numerics)
            reading = Reading(TRAIN, call)
            with self._warning_on_failure():  # The seed and the values are recorded even if the data cannot be.
                reading = reading_of(graph, input_fn, role=TRAIN, call=call, run_folders=_run_folders)
            if self.has_begun and not start_event.is_open(self._folder, self._number):  # The script emptied its folder.
                self._number, self._reasons, self._is_unfinished, self.has_begun = None, [], False, False
                self._data_log = DataLog(self.note)
            if not self.has_begun:
                self._begin_first(values, reading, numerics, not_exact, is_restorable)
            else:
                if (values, numerics) != self._phase:
                    self._begin_phase(values, numerics)
                self._add_reasons(not_exact)
            if reading.fingerprints:
                self._data_log.add(reading)

    def see_data(
        self, estimator: Any, graph: Any, input_fn: Any = None, *, call: int | None = None, may_refuse: bool = True
    ) -> None:
        """Records the data of an evaluation or a prediction that is about to run.

        Raises:
            ResumeRefused: The run is unfinished, its data has changed, nothing has been written yet, and `may_refuse`.
        """
        with self._warning_on_failure():
            reading = reading_of(graph, input_fn, role=EVALUATION, call=call, run_folders=_run_folders)
            comparison = self._comparison
            is_first = EVALUATION not in self._compared_roles
            if is_first and comparison and comparison.continues_pass and not comparison.has_other_purpose:
                found = self._compared_data(comparison, reading, may_refuse)
                other = [f"the evaluation's data has changed ({names_of(found.other)})"] * bool(found.other)
                for reason in (*other, *found.doubts):
                    self.lower(reason, start_event.latest_step(self._folder) or 0)
            self._data_log.add(reading)

    def note(self, event: Event) -> None:
        """Appends an event to the history, or keeps it until the launch has begun."""
        if self._number is None:
            self._waiting.append(event)
        else:
            with self._warning_on_failure():
                if (self._folder / history.FILE_NAME).exists():
                    history.append(self._folder, self._number, event)

    def lower(self, reason: str, step: int) -> None:
        """Prints and records that the run is not exact from `step` on."""
        if reason not in self._reasons:
            self._reasons.append(reason)
            warn(f"From step {step} on, this run is not exact, because {reason}.")
            self.note(Lowered(step=step, reason=mask_message(reason)))

    def end(self, ending: End) -> None:
        """Records how the launch ended. If it had no step left to train, it is recorded only if it finishes the run."""
        with self._warning_on_failure():
            if self._number is None and ending.ended == "finished" and self._finishes_the_run():
                assert self._first_values and self._comparison
                changes, code = self._comparison.changes, self._comparison.code
                self._write_start(self._first_values, changes, code, pass_began=pass_of(self._comparison.record))
            if self._number is not None:
                start_event.write_end(self._folder, self._number, ending)
                imports.unfollow(self._folder)

    def _begin_first(
        self,
        values: Values,
        reading: Reading,
        numerics: Mapping[str, Any],
        not_exact: Sequence[str],
        is_restorable: bool,
    ) -> None:
        from estimator_harness.engine.core.guarantee import EXACT, SAME_DATA, WEIGHTS_ONLY, Guarantee, numerics_changes

        self._first_values = self._first_values or values
        # A damaged checkpoint may have been set aside since `compare`.
        comparison = self._comparison = Comparison.of(self._folder, self._first_values, self._is_unfinished)
        step = start_event.latest_step(self._folder)
        has_weights = step is not None
        differences: list[str] = []
        changes: list[Change] = []
        if comparison:
            if not self._allow_changes:
                comparison.refuse_forgotten_flags()
            same = comparison.add_call(reading.call, values)
            found = self._compared_data(comparison, reading)
            self.has_other_data = bool(found.other)
            changes = [*comparison.changes, *found.as_changes()]
            differences = comparison.reasons() + found.doubts + comparison.unexplained_paths(reading)
            differences += numerics_changes(same.start.numerics or {}, numerics)
        lost = self._why_only_weights_are_kept(is_restorable, not_exact) if has_weights else []
        reasons = list(dict.fromkeys([*lost, *self._reasons, *not_exact, *differences]))
        level = WEIGHTS_ONLY if lost else SAME_DATA if reasons else EXACT
        guarantee = Guarantee(level, mask_message("; ".join(reasons or filter(None, [_UNCHANGED, reading.caveat]))))

        self._has_resumed = bool(comparison and comparison.continues_pass)
        self._reasons = reasons if self._has_resumed else list(dict.fromkeys([*self._reasons, *not_exact]))
        self._write_start(
            values,
            changes,
            comparison.code if comparison else LaunchCode(self._folder, None),
            pass_began=pass_of(comparison.record) if comparison and self._has_resumed else None,
            numerics=numerics,
            data=reading.summary,
            guarantee=guarantee.level if has_weights else None,
            guarantee_reason=guarantee.reason if has_weights else None,
        )
        self.has_begun = True
        if has_weights:
            for change in changes:
                warn(f"Changed from step {step} on: {change}")
            tell(f"Resuming from step {step}: {guarantee}.")
        else:
            tell(f"Starting with seed {self._seed}. {self._forecast(reading)}")

    def _why_only_weights_are_kept(self, is_restorable: bool, not_exact: Sequence[str]) -> list[str]:
        comparison = self._comparison
        if not comparison or (seed := comparison.record.start.seed) is None:
            return ["the checkpoint comes with no record of its seed and its place in the input"]
        if not comparison.continues_pass:
            return ["the folder holds no unfinished run to continue, so the script and its input start again"]
        reasons = [f"the seed changed from {seed} to {self._seed}"] * (seed != self._seed)
        reasons += ["the data has changed"] * self.has_other_data
        if reasons or is_restorable:
            return reasons
        return list(not_exact) or ["only the variables are restored, and the input starts again"]

    def _forecast(self, reading: Reading) -> str:
        if self._reasons:
            return f"A resume will not be exact, because {'; '.join(self._reasons)}."
        caveat = f", but {reading.caveat}" if reading.caveat else ""
        return f"If it is cut short, the same command resumes it exactly{caveat}."

    def _begin_phase(self, values: Values, numerics: Mapping[str, Any]) -> None:
        assert self._phase and self._number is not None
        last = history.read(self._folder)[-1]
        found = value_changes(
            self._phase[0].sources, values.sources, Places.of(last, self._folder), has_all_sources=True
        )
        start_event.write_end(self._folder, self._number, End(ended="finished", goes_on=True))
        changes = [change._replace(kind="tracked") for change in found]
        self._data_log = DataLog(self.note)
        code = LaunchCode(self._folder, last)
        self._write_start(values, changes, code, pass_began=pass_of(last), numerics=numerics)

    def _write_start(self, values: Values, changes: Sequence[Change], code: LaunchCode, **fields: Any) -> None:
        assert self._first_values
        first = self._first_values.sources
        start = start_event.start_of(
            self._folder,
            values,
            self._runner,
            seed=self._seed,
            changes=[change._asdict() for change in changes],
            sources=values.sources,
            first_sources=None if first == values.sources else first,
            **fields,
        )
        own_loop.remove_early_hparams(self._folder, start.first_step)
        is_asked = own_loop.has_asked_for_hparams(self._folder)
        self._number = start_event.write_start(self._folder, start, code, replaces_any_hparams=is_asked)
        self._phase = values, fields.get("numerics", {})
        while self._waiting:
            self.note(self._waiting.pop(0))

    def _compared_data(self, comparison: Comparison, reading: Reading, may_refuse: bool = True) -> DataChanges:
        found = comparison.data.changes_in(reading) if reading.fingerprints else DataChanges()
        if not self.has_begun and comparison.continues_pass:
            found |= comparison.data.changes_on_disk()
        self._compared_roles.add(reading.role)
        if found.other and may_refuse and comparison.is_protected and not (self._allow_changes or self.has_begun):
            refusal.refuse_other_data(found.other, comparison.record, comparison.places)
        return found

    def _add_reasons(self, reasons: Sequence[str]) -> None:
        for reason in reasons:
            if self._has_resumed:
                self.lower(reason, start_event.latest_step(self._folder) or 0)
            elif reason not in self._reasons:
                self._reasons.append(reason)
                tell(f"A resume will not be exact, because {reason}.")

    def _finishes_the_run(self) -> bool:
        comparison = self._comparison
        return bool(
            comparison and comparison.continues_pass and not (comparison.has_other_purpose or self._was_refused)
        )

    @contextlib.contextmanager
    def _warning_on_failure(self) -> Iterator[None]:
        try:
            yield
        except refusal.ResumeRefused:
            self._was_refused = True
            raise
        except Exception as error:
            if not self._has_failed:
                self._has_failed = True
                self._reasons.append(_NOT_RECORDED)
                warn(f"This launch is not fully recorded in {self._folder}, and so is not exact: {error}")
                self.note(Lowered(reason=_NOT_RECORDED))


def _values_of(estimator: Any) -> Values:
    return values_in_force(getattr(estimator, "params", None))
