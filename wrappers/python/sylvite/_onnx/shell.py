"""How a command ends: with one line for an error, and in silence on Ctrl-C or a closed pipe."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def _end_by(number: signal.Signals) -> None:
    """As other programs do, which tells a shell to stop its script or to say nothing."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


@contextmanager
def as_command() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        _end_by(signal.SIGINT)
        raise
    except BrokenPipeError:
        _end_by(signal.SIGPIPE)
        raise
    except MemoryError:
        sys.exit("sylvite: there is not enough memory")
    except (ImportError, OSError, TypeError, ValueError) as error:
        sys.exit(f"sylvite: {error}")
