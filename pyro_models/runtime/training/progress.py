"""A progress bar with the time remaining."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from pyro_models.runtime.distributed import writes


@contextmanager
def progress_bar(title: str, total: int, *, show: bool, done: int = 0) -> Iterator[Callable[[str], None]]:
    """Yield `advance(status)`, to be called once a step.

    The bar goes to standard error. Where that is no terminal, a plain line marks each tenth instead.
    Under torchrun only rank 0 shows it.
    """
    console, show = Console(stderr=True), show and writes()
    bar = progress.Progress(
        progress.TextColumn(title, markup=False),
        progress.BarColumn(bar_width=24),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.description}", markup=False),
        console=console,
        disable=not (show and console.is_terminal),
        speed_estimate_period=300,
    )
    task_id = bar.add_task("", total=total, completed=done)
    task = bar.tasks[0]

    def advance(status: str) -> None:
        bar.update(task_id, advance=1, description=status)
        if show and not console.is_terminal and task.completed % max(1, total // 10) == 0:
            left = f"{task.time_remaining or 0:.0f} s left"
            console.out(f"{title} {task.completed:.0f}/{total}, {left}: {status}", highlight=False)

    with bar:
        yield advance
