"""Finds the kept flags that would leave a newly given one without effect on the schedule.

Workloads often have two flags for one thing, such as a length in epochs and an optional one in steps that outranks it.
Nothing declares such a pair, so the workload's own `schedule` is asked what each flag does.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from estimator_harness.api.schedule import Schedule
from estimator_harness.base.console import muted
from estimator_harness.options.declare import Kind
from estimator_harness.options.settings import COMMAND_LINE, Settings
from estimator_harness.planning.inheritance.kept_flags import recorded_by
from estimator_harness.planning.plan import Plan
from estimator_harness.run_folder.history import Launch

_UNSET = (None, 0, -1)
_EFFECTS: Mapping[Kind, Callable[[Schedule, Settings], object]] = {
    "tracked": lambda schedule, settings: schedule.total_steps,
    "free": lambda schedule, settings: settings.save_checkpoints_steps or schedule.save_steps,
}
"""Maps the `on_resume` kind of a newly given flag to the part of the schedule that the flag may be meant to set."""


def overruling_flags(plan: Plan, latest: Launch) -> set[str]:
    """Returns the flags kept from the launch `latest` that must be reset for a newly given flag to have an effect."""
    settings, specs = plan.settings, plan.invocation.flag_set.specs
    optional = [
        name for name in _positive_numbers(settings) if settings.is_kept(name) and specs[name].default in _UNSET
    ]
    new = [name for name in _newly_given(plan, latest) if specs[name].on_resume in _EFFECTS]
    with muted():
        found = {
            kept
            for name in new
            for kept in optional
            if not _has_effect(plan, name, {}) and _has_effect(plan, name, {kept: specs[kept].default})
        }
        plan.invocation.flag_set.publish(plan.opened_data.settings)
    return found


def _positive_numbers(settings: Settings) -> list[str]:
    return [name for name in settings if type(settings[name]) in (int, float) and settings[name] > 0]


def _newly_given(plan: Plan, latest: Launch) -> Iterator[str]:
    """Yields the positive numeric flags that this launch gives, unless they repeat a choice of the launch `latest`."""
    settings, recorded = plan.settings, recorded_by(latest, plan.invocation.flag_set)
    for name in _positive_numbers(settings):
        before = recorded.get(name)
        is_repeated = before is not None and before.origin.is_choice and before.value == settings[name]
        if settings.was_given(name) and not settings.is_kept(name) and not is_repeated:
            yield name


def _has_effect(plan: Plan, name: str, other_values: Mapping[str, Any]) -> bool:
    """Returns whether doubling the flag `name` changes its part of the schedule, with `other_values` in force."""

    def effect(value: float) -> object:
        settings = plan.settings.with_values({**other_values, name: value}, COMMAND_LINE)
        plan.invocation.flag_set.publish(settings)
        schedule = plan.workload.schedule(settings, plan.data)
        return _EFFECTS[plan.invocation.flag_set.specs[name].on_resume](schedule, settings)

    value = plan.settings[name]
    try:
        # The first comparison fails for a container of steps that cannot be compared.
        return effect(value) == effect(value) != effect(2 * value)
    except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
        return False  # The workload does not accept these made-up values, so they are no alternative.
