import math

from benchmarks.quality.summary import Summary
from benchmarks.quality.targets import SUITE, gap_table, targets_table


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
    targets = targets_table(knn, ["npdv"])
    assert row(targets, "Mean 10-NN") == [
        "0.750 (opentsne)",
        "at least 0.761 (best peer + 0.011)",
        "0.815 met",
    ]
    assert row(targets, "Worst")[-1] == "-0.020 missed"
    assert row(gap_table(knn, ["npdv"], "knn10"), "b") == ["0.700 (umap)", "-0.020"]


def test_the_suite_has_absolute_targets():
    targets = targets_table(summary("ari", SUITE, leiden=[0.5] * 8, npdv=[0.6] * 8), ["npdv"])
    assert row(targets, "Mean ARI")[1:] == ["at least 0.650", "0.600 missed"]


def test_a_method_that_skipped_a_set_has_no_mean_and_no_verdict():
    knn = summary("knn10", opentsne=[0.9, 0.5], umap=[0.95, None], npdv=[0.99, None])
    targets = targets_table(knn, ["npdv"])
    assert row(targets, "Mean 10-NN")[::2] == ["0.700 (opentsne)", "-"]
    assert row(targets, "Worst")[-1] == "-"


def test_a_set_with_nothing_to_doubt_is_left_out_of_the_mean():
    assert summary("doubt", npdv=[math.nan, 0.6]).mean("doubt", "npdv") == 0.6
