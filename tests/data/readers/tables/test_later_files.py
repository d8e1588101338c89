"""A file for an earlier fit is read as that fit's was, and gives a row for each of its own."""

import json

import numpy as np
import pandas as pd
import pytest

from pyro_models.data import read_input
from pyro_models.data.features.featurizers import restore_featurizer

US = "shop\tsales\tstaff\na\t6,201\t17.8\nb\t3,754\t38.7\nc\t2,128\t11.1\n"
OPEN = "shop\tsales\tstaff\nn1\t4,250\t12\nn2\t6,100\t30\n"


def saved(data, without=()):
    config, arrays = data.featurizer.state()
    return restore_featurizer(
        {k: v for k, v in json.loads(json.dumps(config)).items() if k not in without}, arrays
    )


def sales(data):
    return data.featurizer.inverse_transform(data.features)[:, 0].tolist()


@pytest.mark.parametrize(
    ("fitted", "expected"), [(US, [4250, 6100]), (US.replace(".", ","), [4.25, 6.1])], ids=["point", "comma"]
)
def test_the_fits_decimal_mark_is_used_again(read, fitted, expected):
    assert sales(read(OPEN, featurizer=saved(read(fitted)))) == expected


def test_an_open_mark_is_refused_until_it_is_given(read, refusal):
    assert "holds '4,250', whose mark may" in refusal(read, OPEN)
    assert "--decimal" in refusal(read, OPEN, featurizer=saved(read(OPEN.replace(",", ""))))
    assert sales(read(OPEN, decimal=",")) == [4.25, 6.1]
    assert sales(read(OPEN, featurizer=saved(read(OPEN, decimal=".")))) == [4250, 6100]
    assert "must be . or ," in refusal(read, OPEN, decimal=";")


def test_a_file_that_is_written_otherwise_is_read_so_with_a_note(read):
    featurizer = saved(read(US))
    for later in [
        read(OPEN.replace("12", "12,5"), featurizer=featurizer),
        read(OPEN, featurizer=featurizer, decimal=","),
    ]:
        assert sales(later) == [4.25, 6.1]
        assert "Read with another decimal mark than in the fit: sales, staff." in later.notes


def test_a_fit_that_saved_no_marks_reads_as_it_did_and_says_how(read):
    later = read(OPEN, featurizer=saved(read(US.replace(".", ",")), without=["decimals", "id_column"]))
    assert sales(later) == [4.25, 6.1]
    assert "Read as 4.25, where row 2, column 'sales' holds '4,250'; --decimal chooses." in later.notes


def test_a_number_that_json_holds_as_one_needs_no_mark(read):
    later = read('[{"sales": 4.125, "staff": 3}]', "a.json", featurizer=saved(read(US.replace(".", ","))))
    assert sales(later) == [4.125]


@pytest.mark.parametrize("gap", range(4))
@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.parquet"])
def test_an_empty_row_keeps_its_place(tmp_path, read, name, gap):
    values = np.array([[1, 2, 6.5], [2, 1, 3.5], [4, 3, 1.5], [3, 5, 2.5]])
    featurizer = saved(read(pd.DataFrame(values, columns=list("abc")).to_csv(index=False)))
    values[gap] = np.nan
    frame, path = pd.DataFrame(values, columns=list("abc")), tmp_path / name
    getattr(frame, f"to_{path.suffix[1:]}")(path, **({} if name == "a.json" else {"index": False}))
    np.testing.assert_array_equal(read_input(path, featurizer=featurizer).features, values)


def test_the_fits_column_of_ids_names_even_one_row(read):
    featurizer = saved(read("patient,a,b\n" + "".join(f"{100 + n},{n % 3}.5,{n % 4}.5\n" for n in range(9))))
    assert read("b,a,patient\n1,2,731\n", featurizer=featurizer).ids == ["731"]
