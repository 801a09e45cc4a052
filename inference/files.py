"""Writing files so that a failure leaves the old ones whole."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the place of `path` only once it has been written whole."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        yield path  # a pipe or a device cannot be swapped for a file
        return
    path = path.resolve()
    if (above := next(folder for folder in path.parents if folder.exists())).is_file():
        raise NotADirectoryError(f"{path} cannot be written, because {above} is a file and not a folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tom-") as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)
