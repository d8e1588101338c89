"""A header is a row unlike those below it, and no row is merged or dropped in silence. All is generated."""

import numpy as np
import pandas as pd
import pytest

RNG = np.random.default_rng(0)
NAMES = [f"r{row}" for row in range(40)]
AMOUNTS, ANSWERS = RNG.normal(50, 9, (40, 4)).round(1), RNG.integers(1, 6, (40, 6))
TEXTS = [" ".join(RNG.choice(["river", "bank", "boat", "wheel", "flour", "oven"], 9)) for _ in range(40)]


def table(values, names):
    return pd.DataFrame(values, pd.Index(NAMES, name="who"), names)


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (AMOUNTS, ["2023", "2022", "2021", "2020"]),
        (AMOUNTS, ["2024-01", "2024-02", "2024-03", "2024-04"]),
        (AMOUNTS, ["400", "450", "560", "700"]),
        (ANSWERS, ["1", "2", "3", "4", "5", "6"]),
        (ANSWERS[:, :3], ["1", "2", "3"]),
    ],
    ids=["years backwards", "months", "wavelengths", "six items", "three items"],
)
def test_numbers_and_dates_can_be_names(read, values, names):
    data = read(table(values, names).to_csv())
    assert (data.ids, data.feature_names) == (NAMES, names)
    assert "Row 1 was taken for the header; --header names another, or 0 for none." in data.notes
    assert len(read(table(values, names).to_csv(header=False))) == 40


def test_a_long_question_heads_its_answers(read):
    data = read(table(TEXTS, ["What did you think of the product?"]).to_csv())
    assert (data.ids, data.texts) == (NAMES, TEXTS)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (2, 3)])
def test_first_rows_with_only_gaps_are_no_headings(read, rows, columns):
    frame = table(AMOUNTS[:, :columns], list("abc")[:columns]).astype(object)
    frame.iloc[:rows] = "absent"
    data = read(frame.to_csv(), missing="absent")
    assert data.ids == NAMES
    assert np.isnan(data.features).all(1).tolist() == [True] * rows + [False] * (40 - rows)


def test_the_header_can_be_named(read, refusal):
    content = "7,3\n1,2\n5,4\n9,8\n"
    assert len(read(content)) == len(read(content, header=0)) == 4
    data = read(content, header=2)
    assert (data.feature_names, data.features.tolist()) == (["1", "2"], [[5, 4], [9, 8]])
    assert "Skipped, above the data (--header chooses): row 1." in data.notes
    assert len(read("2020,2021\n1.5,2\n3,4.5\n", header=0)) == 3
    assert "past the end" in refusal(read, content, header=9)
    assert "--header does not apply" in refusal(read, '[{"a": 1}]', "a.json", header=0)


def test_stray_quotes_merge_no_rows(read):
    texts = [*TEXTS[:3], f'"{TEXTS[3]}', *TEXTS[4:9], f'{TEXTS[9]}"', *TEXTS[10:]]
    data = read("id\ttext\n" + "".join(f"{row}\t{text}\n" for row, text in enumerate(texts)), "a.tsv")
    assert data.texts == texts
    assert any(note.startswith("Quotation marks were read as text") for note in data.notes)


@pytest.mark.parametrize("separator", ",\t")
def test_a_text_may_span_lines_and_that_is_noted(read, separator):
    texts = [*TEXTS[:3], "first, one line\nand then, another", *TEXTS[4:]]
    data = read(table(texts, ["text"]).to_csv(sep=separator))
    assert data.texts == texts
    assert any("join several lines" in note and "row 5" in note for note in data.notes)
