"""Writing a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

type PathLike = str | os.PathLike[str]


def writable(path: PathLike) -> Path:
    """The file that writing to `path` would replace, with links followed. Raises OSError if that would fail."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    name = os.fspath(path)
    if target.is_dir() or name.endswith(os.sep):
        raise IsADirectoryError(errno.EISDIR, "This is a folder. Give a file's name", name)
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "The folder does not exist. Create it first", name)
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "This is not an ordinary file. Give a file's name", name)
    if not os.access(target.parent, os.W_OK | os.X_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "No permission to write here. Choose another place", name)
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A new file to write to, which takes the place of `path` once the block has succeeded."""
    target = writable(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        draft.touch(exist_ok=False)  # unlike tempfile's, its permissions follow the umask
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> Path:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace", newline="")
    return Path(path).expanduser()
