import math

from benchmarks.quality.best_peers import gap_table
from benchmarks.quality.summary import Summary, score_tables


def row(text, start):
    line = next(line for line in text.splitlines() if line.startswith(f"| {start}"))
    return [cell.strip() for cell in line.split("|")[2:-1]]


def summary(score, sets=("a", "b"), **methods):
    return Summary(
        {
            (method, name): {} if value is None else {score: value}
            for method, values in methods.items()
            for name, value in zip(sets, values, strict=True)
        }
    )


def test_a_lead_in_the_mean_does_not_hide_a_loss_on_one_set():
    knn = summary("knn10", opentsne=[0.9, 0.6], umap=[0.7, 0.7], npdv=[0.95, 0.68])
    assert row(score_tables(knn)[0], "npdv") == ["0.950", "0.680", "0.815"]
    gaps = gap_table(knn, ["npdv"], "knn10")
    assert row(gaps, "a") == ["0.900 (opentsne)", "+0.050"]
    assert row(gaps, "b") == ["0.700 (umap)", "-0.020"]


def test_a_method_that_skipped_a_set_has_no_mean_and_no_gap_there():
    knn = summary("knn10", umap=[0.95, None], opentsne=[0.9, 0.5], npdv=[0.99, None])
    assert row(score_tables(knn)[0], "npdv") == ["0.990", "-", "-"]
    assert row(gap_table(knn, ["npdv"], "knn10"), "b") == ["0.500 (opentsne)", "-"]


def test_a_set_with_no_misassigned_point_is_left_out_of_the_mean_recall():
    assert summary("error_recall", npdv=[math.nan, 0.6]).mean("error_recall", "npdv") == 0.6
