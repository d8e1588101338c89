"""What an experiment returns: Markdown and figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Findings:
    tables: Sequence[str]
    figures: Mapping[str, Figure]

    @property
    def text(self) -> str:
        return "\n\n".join(self.tables)

    def write(self, folder: Path) -> None:
        (folder / "results.md").write_text(self.text + "\n", encoding="utf-8")
        for name, figure in self.figures.items():
            figure.savefig(folder / name, dpi=120)


def panels(titles: Sequence[str], columns: int, inches: float = 5) -> tuple[Figure, list[Axes]]:
    """A grid of titled square panels, filled row by row."""
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(inches * columns, inches * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1, title=title) for i, title in enumerate(titles)]
