"""Gives the user's generators and `py_func`s random streams of their own, and notices when they keep state."""

import collections
import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.input_position.lasting_state import LastingState
from estimator_harness.engine.core.python_state.tracking import PythonState
from estimator_harness.hardware import seeding

_running = threading.local()


@dataclasses.dataclass(eq=False)
class UserFunction:
    function: Callable[..., Any]
    is_generator: bool
    tokens: set[str] = dataclasses.field(default_factory=set)
    """The names under which the graph calls the function."""
    state: PythonState | None = None
    has_state: bool = False
    awaits_first_element: bool = False
    """Whether a generator has yet to make its first element, which the step is sure to need."""
    streams: Any = None
    """The private generators of a generator's latest invocation."""
    starts: int = 0
    """How often a generator's iterator was initialized."""
    invocations: collections.Counter[float] = dataclasses.field(default_factory=collections.Counter)

    @property
    def name(self) -> str:
        function = self.function.func if isinstance(self.function, functools.partial) else self.function
        return f"the Python function {getattr(function, '__name__', type(function).__name__)}"


class PythonCalls:
    """The Python functions that one graph calls."""

    def __init__(self, seed: Callable[[], tuple[int, ...]], report: Callable[[str], None]) -> None:
        self.functions: list[UserFunction] = []
        self.in_input: list[UserFunction] = []
        """The functions that run on the input's threads, ahead of the step."""
        self.numbers_starts = False
        """Whether generators get new streams when their iterator is initialized again."""
        self.lasting: LastingState | None = None
        self._seed, self.report = seed, report
        self._building: UserFunction | None = None
        self._shared: set[str] = set()
        self._parallel: set[str] = set()

    @contextlib.contextmanager
    def unwatched(self, owner: UserFunction | None = None) -> Iterator[None]:
        """Leaves the `py_func`s that are built inside as they are, because TensorFlow or the harness wrote them."""
        before, self._building = self._building, owner or UserFunction(print, is_generator=False)
        try:
            yield
        finally:
            self._building = before

    def note_token(self, token: str) -> None:
        if self._building is not None:
            self._building.tokens.add(token)

    def py_func(self, build: Callable[..., Any], func: Any, inp: Any, Tout: Any, **named: Any) -> Any:
        """Builds a `py_func` that has a stream for each call. A random draw, as a further input, names the stream."""
        if self._building is not None or named.get("is_grad_func") or not callable(func):
            return build(func, inp, Tout, **named)
        self.functions.append(user := UserFunction(func, is_generator=False))
        number = len(self.functions)

        def with_own_generators(*arguments: Any) -> Any:
            with _Running(self, user, seeding.own_generators((number, repr(float(arguments[-1]))))):
                return func(*arguments[:-1])

        with self.unwatched(user):
            # A one-shot iterator can capture a stateless `py_func`, but not a draw.
            if not (tf.inside_function() or named.get("stateful") or named.get("use_eager_py_func")):
                return build(func, inp, Tout, **named)
            return build(with_own_generators, [*inp, _draw_key()], Tout, **named)

    def generator(
        self, build: Callable[..., Any], generator: Any, types: Any, shapes: Any, args: Any, *more: Any
    ) -> Any:
        """Builds `from_generator` with a stream for each invocation of the generator."""
        if not callable(generator):
            return build(generator, types, shapes, args, *more)
        self.functions.append(user := UserFunction(generator, is_generator=True))
        number = len(self.functions)
        # An interleave invokes its generators in any order, so there a draw tells the invocations apart.
        is_keyed = tf.inside_function()
        seed = self._seed()

        def with_own_generators(*arguments: Any) -> Iterator[Any]:
            key = float(arguments[-1]) if is_keyed else 0.0
            user.invocations[key] += 1
            user.streams = seeding.own_generators((*seed, number, repr(key), user.starts, user.invocations[key]))
            running = _Running(self, user, user.streams)
            elements = _started_late(generator, arguments[:-1] if is_keyed else arguments)
            while (element := self._next_element(elements, running)) is not user:
                yield element

        if is_keyed:
            args = (*(() if args is None else args), _draw_key())
        with self.unwatched(user):
            return build(with_own_generators, types, shapes, args, *more)

    def _next_element(self, elements: Iterator[Any], running: "_Running") -> Any:
        """Returns a generator's next element, or its `UserFunction` at the end."""
        user, lasting = running.user, self.lasting
        if lasting is None:
            with running:
                return next(elements, user)
        with lasting.making_an_element(), running:
            element = user if lasting.is_closed else next(elements, user)
            if user.awaits_first_element:
                user.awaits_first_element = False
                if _has_changed(user.state):
                    lasting.note_first_element()
            return element

    def watch_state(
        self, ahead: set[str], shared: set[str], parallel: set[str], optional: set[str], lasting: Mapping[str, object]
    ) -> None:
        """Takes the baseline of the functions that run ahead of the step.

        Args:
            ahead: The tokens of those functions.
            shared: The tokens that several branches of the input call.
            parallel: The tokens that a parallel stage calls.
            optional: The tokens that the step may never need, although the input's threads call them.
            lasting: The objects that outlive the graph.
        """
        self.in_input = self._with(ahead)
        self._shared, self._parallel = shared, parallel
        for user in self.in_input:
            user.state = PythonState({"function": user.function}, only_named_globals=True)
            user.awaits_first_element = not user.tokens & optional
        if self.in_input and lasting:
            self.lasting = LastingState(lasting)

    def check_state(self, *, is_read_to_the_end: bool = False) -> bool:
        """Reports what reading forward cannot repeat, and returns whether a further function has shown state."""
        known = sum(user.has_state for user in self.in_input)
        for user in self.in_input:
            user.has_state = user.has_state or _has_changed(user.state)
            if user.tokens & self._shared and user.streams is not None and _has_drawn(user.streams):
                self.report(f"{user.name} draws random numbers, and several branches of the input invoke it")
        changing = [user for user in self.in_input if user.has_state]
        for user in changing:
            if user.tokens & (self._shared | self._parallel):
                self.report(f"{user.name} changes Python state, and the input calls it on several threads")
        if len(changing) > 1:
            self.report(f"{_names(changing)} change Python state, which they may share across the input's threads")
        if changing and self.lasting and not self.lasting.repeats(is_read_to_the_end=is_read_to_the_end):
            self.lasting = None
            self.report(f"{_names(changing)} runs ahead of the step, and changes state that outlives the call")
        return len(changing) > known

    @property
    def has_any_state(self) -> bool:
        return any(user.has_state for user in self.in_input)

    def has_state(self, tokens: set[str]) -> bool:
        return any(user.has_state for user in self._with(tokens))

    def has_generators(self, tokens: set[str]) -> bool:
        return any(user.is_generator for user in self._with(tokens))

    def restart(self, tokens: set[str]) -> None:
        for user in self._with(tokens):
            user.starts += self.numbers_starts
            user.invocations.clear()
            if user.starts > 1 and (user.has_state or _has_changed(user.state)):
                self.report(f"{user.name} changes Python state, and its iterator is initialized again")

    def set_starts(self, tokens: set[str], starts: int) -> None:
        for user in self._with(tokens):
            user.starts = starts

    def _with(self, tokens: set[str]) -> list[UserFunction]:
        return [user for user in self.functions if user.tokens & tokens]


class _Running:
    """The context in which a user's function runs."""

    def __init__(
        self, calls: PythonCalls, user: UserFunction, streams: contextlib.AbstractContextManager[None]
    ) -> None:
        self.calls, self.user, self._streams = calls, user, streams

    def __enter__(self) -> None:
        self._streams.__enter__()
        _running.context = self

    def __exit__(self, *error: Any) -> None:
        _running.context = None
        self._streams.__exit__(*error)


def _started_late(generator: Callable[..., Any], arguments: Iterable[Any]) -> Iterator[Any]:
    yield from generator(*arguments)


def note_draw() -> None:
    """Reports a user's function that runs one of TensorFlow's random ops, whose state all threads share."""
    if context := getattr(_running, "context", None):
        context.calls.report(f"{context.user.name} runs TensorFlow's random ops eagerly")


def _has_drawn(streams: Any) -> bool:
    return bool({"python", "numpy"} & vars(streams).keys() or streams.unseeded_count)


def _draw_key() -> tf.Tensor:
    # The key is a float, because `py_function` computes a gradient for each of its inputs.
    return tf.stop_gradient(tf.random.uniform([], dtype=tf.float64))


def _has_changed(state: PythonState | None) -> bool:
    try:
        return state is not None and bool(state.changed_objects())
    except RuntimeError:  # Another thread resized a container while it was read.
        return True


def _names(functions: Iterable[UserFunction]) -> str:
    return " and ".join(user.name for user in functions)
