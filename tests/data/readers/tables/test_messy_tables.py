"""A table as people really save it gives the same result as a clean one."""

import csv
import gzip
import re

import numpy as np
import pytest

HEADER = "id,planted,height,price,balance,kind\n"
BODY = """\
t1,2024-01-30,1.5,1200.5,-3.25,Föhre
t2,2024-02-11,2.25,34000,8,oak
t3,2024-03-02,,980.75,-12.5,oak
t4,2024-03-15,4.5,2150000,0.5,Föhre
t5,2024-04-20,3,15,7.75,oak
t6,2024-05-05,0.75,4800.25,1,Föhre
"""
CLEAN = HEADER + BODY
VALUES = np.array(
    [
        [1.5, 2.25, np.nan, 4.5, 3, 0.75],
        [1200.5, 34e3, 980.75, 215e4, 15, 4800.25],
        [-3.25, 8, -12.5, 0.5, 7.75, 1],
    ]
).T
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def each_line(change, text=CLEAN):
    return "".join(change(number, line) + "\n" for number, line in enumerate(text.splitlines()))


def grouped(text, separator):
    return text.replace("34000", f"34{separator}000").replace("2150000", f"2{separator}150{separator}000")


def raw(data):
    return data.features * data.featurizer.scale + data.featurizer.offset


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "semicolons and decimal commas": GERMAN,
    "quoted decimal commas": each_line(lambda _, line: '"' + line.replace(";", '","') + '"', GERMAN),
    "thousands points": grouped(GERMAN, "."),
    "thousands spaces": grouped(GERMAN, "\u202f"),
    "thousands apostrophes": grouped(CLEAN, "'"),
    "thousands commas": CLEAN.replace("34000", '"34,000"').replace("2150000", '"21,50,000"'),
    "currency and accountants' signs": CLEAN.replace("-3.25", "($3.25)").replace("-12.5", "12.5- €"),
    "typographic signs": CLEAN.replace("-3.25", "\u22123.25").replace(",15,", ",\uff11\uff15,"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308", 1),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "separator line": "sep=;\n" + GERMAN,
    "title": "Trees of 2024\n\n" + CLEAN,
    "padded title and details": "Trees,,,,,\nRows,6,,,,\n,,,,,\n" + CLEAN,
    "group names": ",,size,money,,\n" + CLEAN,
    "units": HEADER + ",,m,EUR,EUR,\n" + BODY,
    "dashes for units": HEADER + ",,-,-,-,\n" + BODY,
    "empty rows": "\n" + CLEAN.replace("t3", "\n,,,,,\n  \nt3") + ",,,,,\n\n",
    "totals and a source": CLEAN + "Total,,12,2190996.5,1.5,\n\nSource: a survey\n",
    "a subtotal": CLEAN.replace("t4", "Subtotal,,3.75,36181.25,-7.75,\nt4"),
    "a group's total": CLEAN.replace("t4", "Q1 Total,,3.75,36181.25,-7.75,\nt4"),
    "header repeated": CLEAN.replace("t4", HEADER + "t4"),
    "index column": each_line(lambda number, line: f"{number - 1 if number else ''},{line}"),
    "R's row names": each_line(lambda number, line: f"{number},{line}" if number else line),
    "trailing separators": each_line(lambda _, line: line + ","),
    "trailing separators below the header": HEADER + each_line(lambda _, line: line + ",", BODY),
    "names in capitals": HEADER.upper().replace(",", " ,") + BODY,
    "European dates": re.sub(r"2024-(..)-(..)", r"\2.\1.2024", CLEAN),
    "dates as numbers": re.sub(r"2024-(..)-(..)", r"2024\1\2", CLEAN),
    **{
        gap: CLEAN.replace(",,", f",{gap},")
        for gap in ["NA", "n/a", "NULL", "None", "nan", "?", "-", "#DIV/0!"]
    },
}


MISREAD = pytest.mark.xfail(reason="chardet takes this file's one accented word for Big5")


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        *(
            pytest.param(x, None, id=form, marks=[MISREAD] * (form == "Windows-1252"))
            for form, x in FORMS.items()
        ),
        pytest.param(FORMS["Windows-1252"], "cp1252", id="Windows-1252, given"),
    ],
)
def test_every_form_reads_as_the_clean_one(read, content, encoding):
    data = read(content, label_column="kind", encoding=encoding)
    np.testing.assert_allclose(raw(data), VALUES)
    assert [name.lower() for name in data.feature_names] == ["height", "price", "balance"]
    assert data.ids == ["t1", "t2", "t3", "t4", "t5", "t6"]
    assert data.labels.tolist() == ["Föhre", "oak", "oak", "Föhre", "oak", "Föhre"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("trees.TSV", FORMS["tabs"]),
        ("trees.txt", FORMS["tabs"].encode("utf-16")),
        ("trees.txt", GERMAN),
        ("trees.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("trees.csv", BODY),
        ("trees.csv", "Trees of 2024\n" + BODY),
    ],
    ids=["capitals", "Excel's Unicode text", "txt", "gzip", "no header", "a title but no header"],
)
def test_other_names_and_no_header(read, name, content):
    data = read(content, name, label_column="6")
    np.testing.assert_allclose(raw(data), VALUES)
    assert data.name == "trees"
    assert data.labels[0] == "Föhre"


def test_the_notes_say_what_was_read_and_what_was_not(read):
    assert read("Trees\n" + CLEAN.replace("t3", "\nt3") + "Total,,12,2190996.5,1.5,\n").notes == [
        "Read 6 rows of 6 columns.",
        "Skipped, empty: row 5.",
        "Skipped, above the data (--header chooses): row 1.",
        "Skipped, totals or statistics of others (--keep-rows keeps): row 10.",
        "Columns used (3): height, price, balance.",
        "Set aside id (identifiers).",
        "Set aside kind (categories; --columns can use them, or --label-column score against one).",
        "Set aside planted (dates or times).",
        "The columns differ in scale, so each was standardised.",
        "Missing cells: 1.",
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1.5 2.5\n 3.5   4.25\n5 6\n", [[1.5, 2.5], [3.5, 4.25], [5, 6]]),
        ("1,5;2,5\n3,5;4,25\n", [[1.5, 2.5], [3.5, 4.25]]),
        ("0,1\n1.5,2.5\n3.5,4\n", [[1.5, 2.5], [3.5, 4]]),
        ("land,2019,2020\nChad,7,8\nPeru,9,6\n", [[7, 8], [9, 6]]),
        ("1.5,,\n2,3,4\n5,6,8\n", [[1.5, np.nan, np.nan], [2, 3, 4], [5, 6, 8]]),
        ("a,b\nNA,NA\n2,3\n5,7\n", [[np.nan, np.nan], [2, 3], [5, 7]]),
        ("a,b,c\n1,2,4\n4,5\n7,8,3\n", [[1, 2, 4], [4, 5, np.nan], [7, 8, 3]]),
        ('size\n1.5\n""\n3\n', [[1.5], [np.nan], [3]]),
        ("sex,a,b\nmen,1,2\nTotal,,7\nwomen,4,5\n", [[1, 2], [np.nan, 7], [4, 5]]),
        ("a,b\n1.5,2\n", [[1.5, 2]]),
        ("a,b\nYes,40%\nFALSE,5%\n", [[1, 40], [0, 5]]),
        ("a;b\n1.234;2,5\n950;3\n", [[1234, 2.5], [950, 3]]),
        ("a;b\n1,234;2.5\n950;3\n", [[1234, 2.5], [950, 3]]),
        ("a;b\n1,234;2,5\n950;3\n", [[1.234, 2.5], [950, 3]]),
        ("a;b\n1,234;2\n9,500;3\n", [[1.234, 2], [9.5, 3]]),
        ('a,b\n"1,234",1.234\n950,3\n', [[1234, 1.234], [950, 3]]),
    ],
)
def test_small_tables_keep_every_row_and_value(read, content, expected):
    np.testing.assert_allclose(raw(read(content)), expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a;b\n950;2\n1.234;3\n", "row 3, column 'a' holds '1.234', whose mark may stand for decimals or"),
        (CLEAN.replace("2.25", "about 2"), "row 3, column 'height' holds 'about 2', which is not a number"),
        (CLEAN.replace("2.25", '"2,25"'), "row 3, column 'height' holds '2,25', which is not a number"),
        (CLEAN.replace("7.75", "-Inf"), "row 6, column 'balance' holds '-Inf', which is infinite"),
        (CLEAN.replace("7.75", "-1e200"), "holds '-1e200', which is infinite"),
        (CLEAN.replace("34000", "34,000"), "row 3 has 7 fields, but the table has 6"),
        (CLEAN.replace("t5", '"t5'), "row 6 has a quotation mark that is not closed"),
        (HEADER, "a header but no rows"),
        ("", "it is empty"),
        ("\n \n", "it is empty"),
        ("id,date\n1,2024-01-01\n2,2024-01-02\n", "no column holds measurements or text: id (identifiers)"),
        (bytes(range(256)) * 4, "not a text file"),
        (CLEAN.encode("utf-16")[:-1], "cut short"),
        (CLEAN.encode() + "t7,,1,1,1,Fö".encode()[:-1], "cut short"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_the_cause_of_a_refusal_is_named(read, refusal, content, cause):
    message = refusal(read, content)
    assert "input.csv: " in message
    assert cause in message


def test_every_stray_word_is_listed_and_can_be_declared_missing(read, refusal):
    content = CLEAN.replace(",,", ",Unknown,").replace("34000", "<1").replace("7.75", "-999.0")
    assert "(2 cells hold 'Unknown', '<1'); correct it, or name it with --missing" in refusal(read, content)
    expected = np.where(np.isin(VALUES, [34000, 7.75]), np.nan, VALUES)
    np.testing.assert_allclose(raw(read(content, missing=["unknown", "<1", "-999"])), expected)


def test_a_wrong_column_name_lists_the_right_ones(read, refusal):
    assert "no column 'type'; the columns are id, planted" in refusal(read, CLEAN, label_column="type")
    assert "could be any of" in refusal(read, "ab,AB,c\n1,2,3\n4,6,5\n", label_column="Ab")
    assert "cannot be both" in refusal(read, CLEAN, text_column="kind", label_column="KIND")


def test_labels_are_names_and_doubtful_spellings_are_pointed_out(read):
    assert read("a,c\n1,1.0\n2,NA\n4,2.0\n", label_column="c").labels.tolist() == ["1", "", "2"]
    assert "'Oak' and 'oak'" in " ".join(read(CLEAN.replace("oak", "Oak", 1), label_column="kind").notes)


def test_a_very_long_cell_is_read_without_changing_the_csv_module(read):
    before, long = csv.field_size_limit(), "many words " * 20_000 + "end"
    assert read(f"text\n{long}\nthree more short words\n").texts[0] == long
    assert csv.field_size_limit() == before
