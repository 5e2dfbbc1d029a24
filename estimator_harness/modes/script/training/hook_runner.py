"""Calls the hooks after each step, in a way that can stop at the saving hook and go on from there in another process.

A checkpoint is saved while the hooks are being called, so the hooks after the saving one have not yet seen that step.
Their fetched values are saved too, and a resumed call begins by giving them those.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

_train = tf.compat.v1.train


class HookRunner:
    def __init__(self, hooks: Sequence[Any]) -> None:
        self.hooks = list(hooks)
        self.relays = [_Relay(hook) for hook in hooks]
        """What the session gets in place of the hooks. They leave `after_run` and `end` to this object."""
        self.stopped_by: Any = None
        """The first hook that asked training to stop."""

    @property
    def steering(self) -> list[Any]:
        """The hooks that have fed a value or stopped the training."""
        return [relay.hook for relay in self.relays if relay.has_fed or relay.hook is self.stopped_by]

    def results_from(self, first: int) -> list[Any]:
        return [relay.values and relay.values.results for relay in self.relays[first:]]

    def set_results_from(self, first: int, results: Sequence[Any]) -> None:
        for relay, result in zip(self.relays[first:], results, strict=True):
            relay.values = _train.SessionRunValues(result, tf.compat.v1.RunOptions(), tf.compat.v1.RunMetadata())

    def after_run(self, context: Any, first: int = 0) -> None:
        for relay in self.relays[first:]:
            relay.hook.after_run(context, relay.values)
            if context.stop_requested and self.stopped_by is None:
                self.stopped_by = relay.hook

    def end(self, session: Any, first: int = 0) -> None:
        for hook in self.hooks[first:]:
            hook.end(session)


class _Relay(_train.SessionRunHook):  # type: ignore[misc,name-defined]
    def __init__(self, hook: Any) -> None:
        self.hook = hook
        self.values: Any = None
        self.has_fed = False

    def begin(self) -> None:
        self.hook.begin()

    def after_create_session(self, session: Any, coord: Any) -> None:
        self.hook.after_create_session(session, coord)

    def before_run(self, run_context: Any) -> Any:
        request = self.hook.before_run(run_context)
        if request is not None and request.feed_dict:
            self.has_fed = True
        return request

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self.values = run_values
