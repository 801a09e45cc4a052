"""What every result shares."""

from abc import ABC, abstractmethod
from pathlib import Path

from .tables import Writer, write_all


class Saved(ABC):
    @abstractmethod
    def report(self) -> str:
        """A self-contained HTML page."""

    @abstractmethod
    def files(self) -> dict[str, Writer]:
        """What `save` writes, by file name."""

    def save(self, folder: str | Path) -> None:
        """Write the tables, any posterior or model, and `report.html`."""
        write_all({Path(folder, name): write for name, write in self.files().items()})

    def _save_report(self, path: Path) -> None:
        path.write_text(self.report(), encoding="utf-8")
