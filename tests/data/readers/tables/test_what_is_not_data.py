"""Subtotals, codes for gaps and broken documents go; whatever only looks like them stays."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from pyro_models.data import read_input
from pyro_models.data.readers import limits

FILMS = """title,genre,minutes,gross
Up,family,96,7.5
Heat,crime,170,1.9
{}
Jaws,horror,124,4.7
Big,comedy,104,1.5
"""


@pytest.mark.parametrize(
    ("row", "kept"),
    [("Total Recall,,113,2.6", 5), ("Total,,113,2.6", 5), ("Q1 total,,266,9.4", 4), ("Heat total,,1,2", 5)],
)
def test_a_total_must_be_one(read, row, kept):
    assert len(read(FILMS.format(row))) == kept


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=(12, 3))
    values[3, 0] = -9
    return pd.DataFrame(values, columns=list("abc"))


@pytest.mark.parametrize("style", ["%.4f", "%.6e"])
@pytest.mark.parametrize("code", [-9, "-9.0"])
def test_a_code_is_found_however_it_is_written(read, frame, style, code):
    data = read(frame.to_csv(index=False, float_format=style), missing=code)
    assert np.argwhere(np.isnan(data.features)).tolist() == [[3, 0]]
    assert any(note.endswith(f"{code}: 1.") for note in data.notes)


def test_labels_and_ids_may_equal_a_code(read, frame):
    frame = frame.assign(id=range(-12, 0), kind=[-9, 1] * 6)
    data = read(frame.to_csv(index=False), label_column=5, missing=[-9])
    assert data.ids == [str(number) for number in range(-12, 0)]
    assert data.labels.astype(int).tolist() == [-9, 1] * 6
    assert np.isnan(data.features).sum() == 1


def test_measurements_that_are_mostly_unknown_are_no_categories(read, frame, refusal):
    frame["dose"] = [*range(10, 16), *["unknown"] * 6]
    assert "--missing" in refusal(read, frame.to_csv(index=False), columns=["a", "dose"])


def test_a_category_that_the_fit_never_saw_is_named(read, frame):
    fitted = read(frame.assign(plan=["gold", "basic"] * 6).to_csv(index=False), columns=["a", "plan"])
    later = read(frame.assign(plan="platinum").to_csv(index=False), featurizer=fitted.featurizer)
    assert any("platinum" in note for note in later.notes)


def test_a_broken_or_huge_document_is_named_and_the_others_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MARKUP_BYTES", 10_000)
    for name, text in {
        "a.txt": "river valley",
        "b.html": "<p>river</p> valley <a <a",
        "long.html": "<p>" * 4000,
    }.items():
        (tmp_path / name).write_text(text)
    for name, xml in {
        "odd": '<?xml version="1.0" encoding="bogus"?><d/>',
        "huge": f"<d>{'<p/>' * 3000}</d>",
    }.items():
        with zipfile.ZipFile(tmp_path / f"{name}.docx", "w") as archive:
            archive.writestr("word/document.xml", xml)
    data = read_input(tmp_path)
    assert data.texts == ["river valley", "river valley"]
    assert all(name in " ".join(data.notes) for name in ("long.html", "odd.docx", "huge.docx"))
