"""The answers of `npdv inspect` as tables in a terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from pyro_models.reports.npdv.answers import Answer, counted_clusters, described
from pyro_models.runtime.names import escape_controls

EXCERPT, WORDS = 160, 6
NUMERIC = {"Cluster", "Size", "Weight", "Entropy"}


def show_overview(answer: Answer) -> None:
    _print(f"{answer['dataset']}: {answer['n_points']:,} points in {counted_clusters(answer['n_clusters'])}")
    _table(
        ("Cluster", "Size", "Weight", "95% interval", "Stands out by"),
        (
            (
                _title(cluster),
                f"{cluster['size']:,}",
                f"{cluster['weight']:.1%}",
                _interval(cluster),
                ", ".join(_words(cluster)[:WORDS]),
            )
            for cluster in answer["clusters"]
        ),
    )
    for message in answer["warnings"]:
        _print(message)


def show_cluster(cluster: Answer) -> None:
    weight = f"weight {cluster['weight']:.1%} (95% credible interval {_interval(cluster)})"
    _print(f"Cluster {_title(cluster)}: {cluster['size']:,} points, {weight}")
    if cluster["empty"]:
        _print(f"Empty rows among them: {cluster['empty']:,}")
    if words := _words(cluster):
        _print(f"Stands out by: {', '.join(words)}")
    _print(f"Confused with: {_probabilities(cluster['confused_with']) or 'no other cluster'}")
    _rows("Typical members", cluster["typical"])
    _rows("Borderline members", cluster["borderline"])


def show_point(point: Answer) -> None:
    _print(f"Point {point['id']} (row {point['row']})")
    cells = (f"{cell['name']} = {cell['value']:g} ({cell['shift']:+.1f} sd)" for cell in point["features"])
    lines = {
        "Text": point["text"],
        "Empty": point["empty"] and "it counts in no cluster, and its probabilities are their weights",
        "Label": point["label"],
        "Other columns": ", ".join(f"{name} = {cell}" for name, cell in point["columns"].items() if cell),
        "Features": ", ".join(cells),
        "Likeliest clusters": _probabilities(point["likeliest"]),
        "Entropy": f"{point['entropy']:.3g} nats",
        "Outlier score": point["outlier_score"] is not None and f"{point['outlier_score']:.1f} nats",
        "Position": ", ".join(f"{value:.2f}" for value in point["position"]),
        "Uncertainty of the position": point["map_uncertainty"] and f"{point['map_uncertainty']:.2g}",
        "Other rows with this id": ", ".join(map(str, point["other_rows_with_this_id"])),
    }
    for title, line in lines.items():
        if line:
            _print(f"{title}: {line}")
    _rows("Nearest neighbours", point["neighbours"])


def show_uncertain(answer: Answer) -> None:
    _table(*_listing(answer["uncertain"]))


def _rows(title: str, points: Sequence[Answer]) -> None:
    print(f"\n{title}")
    _table(*_listing(points))


def _listing(points: Sequence[Answer]) -> tuple[Sequence[str], list[Sequence[str]]]:
    return ("Id", "Likeliest", "Entropy", "Label", "Text"), [
        (
            point["id"],
            _probabilities(point["likeliest"][:2]),
            f"{point['entropy']:.3f}",
            point["label"] or "",
            text if len(text := point["text"] or "") <= EXCERPT else text[:EXCERPT] + "...",
        )
        for point in points
    ]


def _title(cluster: Answer) -> str:
    return f"{cluster['cluster']} {cluster['name'] or ''}".strip()


def _words(cluster: Answer) -> list[str]:
    return cluster["keywords"] or list(map(described, cluster["features"]))


def _interval(cluster: Answer) -> str:
    return f"{cluster['weight_low']:.1%} to {cluster['weight_high']:.1%}"


def _probabilities(entries: Iterable[Answer]) -> str:
    likely = (entry for entry in entries if entry["probability"] >= 1e-4)
    return ", ".join(f"{entry['cluster']} ({100 * entry['probability']:.3g}%)" for entry in likely)


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns with nothing in them are left out."""
    cells = list(rows)
    kept = [k for k in range(len(titles)) if any(row[k] for row in cells)]
    columns = (
        Column(titles[k], justify="right" if titles[k] in NUMERIC else "left", overflow="fold") for k in kept
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in cells:
        table.add_row(*(Text(escape_controls(row[k])) for k in kept))
    Console(highlight=False).print(table)


def _print(line: str) -> None:
    print(escape_controls(line))
