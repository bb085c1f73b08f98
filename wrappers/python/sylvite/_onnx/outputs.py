"""Writes the files of a command whole or not at all, and never over what the command reads.

The benchmarks link to this file, so it imports only the standard library.
"""

import errno
import os
import secrets
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def check_outputs(paths: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuses a path that leads to one of the inputs, by any name or link."""
    files = [path for path in paths if path.is_file()]
    for source in inputs if files else ():
        for path in files:
            if os.path.exists(source) and path.samefile(source):
                raise ValueError(f"{path} would replace the input {source}: choose another name")


def write_whole(contents: Mapping[Path, bytes | memoryview]) -> None:
    """Each file is drafted beside its place, and none is replaced until all drafts are complete."""
    drafts: dict[Path, Path] = {}
    with ExitStack() as cleanup:
        for path, content in contents.items():
            with _naming(path):
                if (stream := _open_stream(path)) is not None:
                    with open(stream, "wb") as file:
                        file.write(content)
                    continue
                place = path.resolve()  # A link stays a link.
                if place in drafts:
                    raise ValueError(f"{path} is a link to another output: choose another name")
                draft = drafts[place] = place.with_name(f".{secrets.token_hex(8)}.part")
                cleanup.callback(draft.unlink, missing_ok=True)
                _write_draft(draft, content, place)
        for place, draft in drafts.items():
            with _naming(place):
                draft.replace(place)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Otherwise an error would name a draft, or no file at all."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _open_stream(path: Path) -> int | None:
    """A descriptor for what must not be replaced: a pipe, a device, or a file that is open."""
    try:
        is_regular = stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return None
    link = path
    while link.is_symlink():
        if link.parent.resolve() == Path("/proc/self/fd").resolve():  # Where /dev/stdout leads.
            return os.dup(int(link.name))
        link = link.parent / link.readlink()
    return None if is_regular else os.open(path, os.O_WRONLY)


def _write_draft(draft: Path, content: bytes | memoryview, place: Path) -> None:
    with draft.open("xb") as file:
        if place.exists():
            if not os.access(place, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            old = place.stat()
            with suppress(OSError):  # A user may give a file to a group, but only root to an owner.
                os.fchown(file.fileno(), -1, old.st_gid)
                os.fchown(file.fileno(), old.st_uid, -1)
            os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
