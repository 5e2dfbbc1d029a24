"""Notices when a script handles a request to stop by itself.

Such a script may stop a `train` call early and exit with status 0, although its run is not finished. Its objects then
also hold the request, as a flag for example, and a relaunch that restored them would stop again at once.
"""

import functools
import signal
from collections.abc import Callable
from typing import Any

_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)
_received: list[str] = []


def handled_signal() -> str | None:
    """Returns the name of the first signal for which one of the script's own handlers has run, or None."""
    return next(iter(_received), None)


def watch_own_handlers() -> None:
    """Wraps each handler that is installed from now on. The script still sees its handlers as it gave them."""
    install, look_up = signal.signal, signal.getsignal

    @functools.wraps(install)
    def install_watched(signalnum: int, handler: Any) -> Any:
        is_watched = signalnum in _SIGNALS and callable(handler) and handler is not signal.default_int_handler
        return _as_given(install(signalnum, _Watched(handler) if is_watched else handler))

    signal.signal = install_watched
    signal.getsignal = functools.wraps(look_up)(lambda signalnum: _as_given(look_up(signalnum)))


class _Watched:
    def __init__(self, handler: Callable[[int, Any], Any]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: Any) -> Any:
        if not str(getattr(self.handler, "__module__", "")).startswith("estimator_harness"):
            _received.append(signal.Signals(number).name)
        return self.handler(number, frame)


def _as_given(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _Watched) else handler
