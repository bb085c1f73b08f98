"""What a command says: one line for an error or warning, and nothing on Ctrl-C or a closed pipe."""

import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


def _end_by(number: signal.Signals) -> None:
    """As other programs do, which tells a shell to stop its script or to say nothing."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print("sylvite: warning:", *str(message).splitlines(), file=sys.stderr)


@contextmanager
def as_command() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except KeyboardInterrupt:
        _end_by(signal.SIGINT)
        raise
    except BrokenPipeError:
        _end_by(signal.SIGPIPE)
        raise
    except MemoryError:
        sys.exit("sylvite: there is not enough memory")
    except (ImportError, OSError, TypeError, UserWarning, ValueError) as error:
        sys.exit(f"sylvite: {error}")
