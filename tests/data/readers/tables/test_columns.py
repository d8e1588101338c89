"""Which columns become features, and on what scale."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_wine

from pyro_models.data.features.featurizers import restore_featurizer
from pyro_models.data.features.table_features import share_a_unit

ROWS = 200
RNG = np.random.default_rng(0)
BASE = pd.DataFrame(RNG.normal(size=(ROWS, 3)), columns=["a", "b", "c"])
CODES = RNG.integers(3, size=ROWS)

NOT_FEATURES = [
    ("PassengerId", RNG.integers(50, size=ROWS)),
    ("Unnamed: 0", RNG.integers(10**6, size=ROWS)),
    ("customerid", RNG.choice(10**6, ROWS, replace=False)),
    ("subject", RNG.permutation(ROWS) + 1000),
    ("account", RNG.integers(10**9, 10**10, size=ROWS)),
    ("area", [f"0{code}234" for code in CODES]),
    ("ticket", [f"PC {row}" if row % 4 == 0 else str(row % 50) for row in range(ROWS)]),
    ("Class", CODES),
    ("true_label", CODES),
    ("y", CODES),
    ("target", RNG.normal(size=ROWS)),
    ("producer", np.sort(CODES)),
    ("colour", np.array(["red", "green", "blue"])[CODES]),
    ("seen", pd.date_range("2024-01-01", periods=ROWS, freq="7h")),
    ("delay", [f"{code} days, 3:04:05" for code in CODES]),
    ("order_date", 45_000 + CODES),
    ("created_at", 1.7e9 + RNG.random(ROWS)),
    ("Year", 2000 + CODES),
    ("remark", [f"sample {row} looked rather odd" for row in range(ROWS)]),
    ("unused", [None] * ROWS),
    *(
        (name, RNG.integers(10_000, 99_999, size=ROWS))
        for name in ["CUSTOMERID", "SKU", "PLZ", "Kundennummer"]
    ),
    ("invoice_no", 500 + np.arange(ROWS) // 2),
    ("year_built", RNG.integers(1900, 2020, size=ROWS)),
    ("smoker", np.array(["Yes", "No", "Not sure"])[CODES]),
]
FEATURES = [
    ("children", CODES),
    ("uric acid", RNG.integers(200, 400, size=ROWS)),
    ("income", RNG.choice(np.arange(20_000, 900_000), ROWS, replace=False)),
    ("population", np.sort(RNG.choice(10**6, ROWS, replace=False))),
    ("reaction time", RNG.integers(200, 900, size=ROWS)),
    ("refractive index", 1 + RNG.random(ROWS)),
    ("number of rooms", CODES),
    ("y", RNG.normal(size=ROWS)),
    ("constant", [7] * ROWS),
    *(
        (name, RNG.integers(30_000, 50_000, size=ROWS))
        for name in ["start_salary", "full_time", "number_of_staff"]
    ),
    *(
        (name, RNG.integers(1500, 2100, size=ROWS))
        for name in ["spend_to_date", "kwh_per_year", "sales_target"]
    ),
    *(
        (name, RNG.choice(9000, ROWS, replace=False))
        for name in ["uric_acid", "amount_paid", "lines_of_code"]
    ),
    *((name, RNG.integers(10, 60, size=ROWS)) for name in ["students_in_class", "minutes_on_phone", "NO"]),
    ("phospholipid", RNG.choice(9000, ROWS, replace=False)),
    ("price_index", np.cumsum(RNG.integers(20, 90, size=ROWS))),
    ("revenue", RNG.integers(3 * 10**8, 5 * 10**8, size=ROWS)),
]


@pytest.mark.parametrize(("name", "values"), NOT_FEATURES, ids=[name for name, _ in NOT_FEATURES])
def test_identifiers_labels_and_dates_are_set_aside(read, name, values):
    data = read(BASE.assign(**{name: values}).to_csv(index=False))
    assert data.feature_names == ["a", "b", "c"]
    assert any(note.startswith(f"Set aside {name} (") for note in data.notes)


@pytest.mark.parametrize(("name", "values"), FEATURES, ids=[name for name, _ in FEATURES])
def test_measurements_that_resemble_them_are_kept(read, name, values):
    data = read(BASE.assign(**{name: values}).to_csv(index=False))
    assert data.feature_names == ["a", "b", "c", name]
    assert np.isfinite(data.features).all()


@pytest.mark.parametrize(("name", "low", "high"), [("userid", 1, 60), ("Artikel", 100_000, 999_999)])
def test_a_column_in_doubt_is_used_and_named_in_a_warning(read, name, low, high):
    content = BASE.assign(**{name: np.random.default_rng(0).integers(low, high, size=ROWS)}).to_csv(
        index=False
    )
    assert f"Warning: used, but perhaps identifiers (--ignore-columns skips): {name}." in read(content).notes
    for option in ("columns", "ignore_columns"):
        assert not any("Warning" in note for note in read(content, **{option: name}).notes)


def test_yes_no_and_a_third_answer_are_categories(read):
    content = BASE.assign(smoker=np.array(["Yes", "No", "Not sure"])[CODES]).to_csv(index=False)
    assert read(content, columns="smoker").feature_names == ["smoker=no", "smoker=not sure", "smoker=yes"]


def test_an_unnamed_class_and_index_are_set_aside_but_a_survey_is_not(read):
    np.testing.assert_allclose(read(BASE.assign(z=CODES).to_csv(header=False)).features, BASE)
    answers = pd.DataFrame(np.random.default_rng(1).integers(1, 6, size=(ROWS, 8)))
    np.testing.assert_array_equal(read(answers.to_csv(header=False, index=False)).features, answers)


def test_the_column_called_id_names_the_rows_wherever_it_stands(read):
    assert read("name,a,id\nAnn,1.5,7\nBob,2.5,9\n").ids == ["7", "9"]


def test_a_change_of_unit_changes_nothing(read):
    wine = load_wine(as_frame=True).data
    features = read(wine.to_csv(index=False)).features
    np.testing.assert_allclose(features.std(axis=0), 1)
    converted = wine.assign(alcohol=wine.alcohol * 1e6, ash=wine.ash + 273.15)
    np.testing.assert_allclose(read(converted.to_csv(index=False)).features, features, atol=1e-9)


def test_pixels_keep_their_scale(read):
    digits = load_digits(as_frame=True).frame[:400]
    for content in [digits.to_csv(), digits.to_csv(header=False, index=False)]:
        np.testing.assert_array_equal(read(content).features, digits.drop(columns="target"))


def test_one_large_column_among_many_is_noticed():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(100, 80))
    assert share_a_unit(wide)
    assert not share_a_unit(wide * np.r_[100, np.ones(79)])
    assert not share_a_unit(wide * np.repeat([100, 1], 40))
    assert not share_a_unit(np.c_[wide > 1, rng.integers(10**5, size=100)])
    assert share_a_unit(rng.poisson(rng.lognormal(-2, 2.5, size=1000), size=(100, 1000)).astype(float))


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist", "pbmc3k", "coil20", "20newsgroups", "pendigits"])
def test_real_matrices_of_one_kind_share_a_unit(real_data, name):
    assert share_a_unit(np.load(real_data(f"suite/{name}.npz"))["X"].astype(np.float32))


def saved(featurizer):
    config, arrays = featurizer.state()
    return restore_featurizer(json.loads(json.dumps(config)), arrays)


def test_a_new_file_is_read_by_the_fitted_columns_and_scaling(read, refusal):
    table = BASE.assign(income=1e4 * BASE.a + 5e4)
    fitted = read(table.to_csv())
    featurizer = saved(fitted.featurizer)
    new = table.iloc[[7], ::-1].assign(extra=3.5).rename(columns=str.upper)
    again = read(new.to_csv(sep=";", decimal=","), featurizer=featurizer)
    np.testing.assert_allclose(again.features, fitted.features[[7]])
    assert "no column 'income'" in refusal(read, BASE.to_csv(), featurizer=featurizer)
    assert "fitted to numbers" in refusal(read, "some words\nmore words\n", "a.txt", featurizer=featurizer)


def test_a_table_of_nothing_but_categories_is_one_hot(read):
    data = read("cap,smell,class\n" + "flat,sweet,e\nBell,foul,p\nbell,?,p\n" * 4)
    assert data.feature_names == ["cap=bell", "cap=flat", "smell=foul", "smell=sweet"]
    np.testing.assert_array_equal(data.features[:3], [[0, 1, 0, 1], [1, 0, 1, 0], [1, 0, np.nan, np.nan]])
    again = read("smell,cap\nfoul,round\n", featurizer=saved(data.featurizer))
    np.testing.assert_array_equal(again.features, [[0, 0, 1, 0]])


def test_named_columns_are_used_whatever_they_seem_to_be(read):
    table = BASE.assign(Year=2000 + CODES, plan=np.array(["basic", "Plus", "plus "])[CODES])
    data = read(table.to_csv(index=False), columns=["year", "plan", "1"])
    assert data.feature_names == ["Year", "plan=basic", "plan=plus", "a"]
    year, a = ((column - column.mean()) / column.std(ddof=0) for column in (table.Year, table.a))
    np.testing.assert_allclose(data.features, np.c_[year, CODES == 0, CODES > 0, a], atol=1e-9)
    assert "Set aside b, c (as asked)." in data.notes
    again = read(table.iloc[:3, ::-1].to_csv(), featurizer=saved(data.featurizer))
    np.testing.assert_allclose(again.features, data.features[:3])


def test_columns_can_be_left_out(read, refusal):
    content = BASE.assign(name=[f"n{row}" for row in range(ROWS)]).to_csv(index=False)
    assert read(content, ignore_columns=["B"]).feature_names == ["a", "c"]
    assert "no column 'd'" in refusal(read, content, ignore_columns=["d"])
    assert "in both" in refusal(read, content, columns=["a", "b"], ignore_columns=["b"])
    assert "'name' holds neither numbers nor" in refusal(read, content, columns=["a", "name"])
    assert "cannot be both" in refusal(read, content, columns=["a", "b"], label_column="a")


def test_what_stood_for_a_gap_in_the_fit_does_so_in_a_new_file(read):
    featurizer = saved(read(BASE.to_csv(index=False), missing=["-999"]).featurizer)
    np.testing.assert_array_equal(read("a,b,c\n1,-999,2\n", featurizer=featurizer).features, [[1, np.nan, 2]])


def test_a_limit_keeps_rows_of_the_whole_file(read):
    whole, part = read(BASE.to_csv(index=False)), read(BASE.to_csv(index=False), limit=10, seed=2)
    assert len(part) == 10
    np.testing.assert_array_equal(part.features, whole.features[list(map(int, part.ids))])
