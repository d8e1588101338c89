from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import generated
from benchmarks.speed import command, timed_fits


def test_the_generated_classes_can_be_told_apart():
    data = generated.warped_classes(3000)
    assert data.X.shape == (3000, 50)
    assert KNeighborsClassifier().fit(data.X[:2000], data.y[:2000]).score(data.X[2000:], data.y[2000:]) > 0.9


def test_the_table_has_a_row_for_each_size_and_method(monkeypatch, capsys, tmp_path):
    def by_truth(X, seed, machine):
        y = generated.warped_classes(len(X)).y
        return timed_fits.Fit(timed_fits.Output(np.column_stack([y, X[:, 0] / 1e3]), y))

    def blind(X, seed, machine):
        return timed_fits.Fit(timed_fits.Output(np.random.default_rng(seed).random((len(X), 2))))

    monkeypatch.setattr(timed_fits, "METHODS", {"truth": by_truth, "blind": blind})
    monkeypatch.setattr(timed_fits, "worker", lambda: ThreadPoolExecutor(1))
    monkeypatch.setattr(command.os, "environ", {})
    options = ["generated", "--rows", "3000", "1500", "--seeds", "0", "1", "--once", "blind", "--maps"]
    assert command.main([*options, str(tmp_path)]) == 0
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in capsys.readouterr().out.splitlines()]
    header, _, *rows = [row for row in rows if row]
    found = [dict(zip(header, row, strict=True)) for row in rows]
    assert [(row["Rows"], row["Runs"], row["ARI"]) for row in found] == [
        ("1,500", "2", "1.000"),
        ("1,500", "1", "-"),
        ("3,000", "2", "1.000"),
        ("3,000", "1", "-"),
    ]
    assert float(found[2]["10-NN"]) > 0.99 > 0.2 > float(found[3]["10-NN"])
    assert len(list(tmp_path.glob("generated-*.png"))) == 4
