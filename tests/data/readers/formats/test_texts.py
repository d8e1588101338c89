import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from pyro_models.data.readers import read_input

TEXTS = [
    "The café's coffee was bitter, and the bread was stale.",
    '"Fresh bread" and strong coffee make a fine breakfast.',
    "The striker scored a late goal, in the final match.",
    "Our team lost the match after a dubious penalty goal.",
]
KINDS = ["food", "food", "sport", "sport"]
TABLE = pd.DataFrame({"id": list("abcd"), "stars": [1, 5, 4, 2], "Review": TEXTS, "kind": KINDS})
LINES = "\n".join(TEXTS) + "\n"

FILES = {
    "lines.txt": LINES,
    "windows.txt": LINES.replace("\n", " \r\n").encode("cp1252"),
    "spaced.txt": "\n" + LINES.replace("\n", "\n\n"),
    "table.csv": TABLE.to_csv(),
    "one column.csv": TABLE[["Review"]].to_csv(index=False),
    "no header.csv": TABLE[["Review", "kind"]].to_csv(index=False, header=False),
    "no numbers.csv": TABLE[["kind", "Review"]].to_csv(index=False),
    "unquoted.tsv": "".join(f"{kind}\t{text}\n" for kind, text in zip(KINDS, TEXTS, strict=True)),
    "table.jsonl": TABLE.to_json(orient="records", lines=True),
    "strings.jsonl": "\n".join(map(json.dumps, TEXTS)),
}


@pytest.mark.parametrize("name", FILES)
def test_the_texts_are_found(read, name):
    data = read(FILES[name], name)
    assert data.texts == TEXTS
    similarity = (data.features @ data.features.T).toarray()
    assert similarity[0, 1] > 0 == similarity[0, 2]


def test_beside_several_measurements_the_text_must_be_named(read):
    content = TABLE.assign(a=[1.5, 2, 3, 1], b=[2.5, 1, 3, 4]).to_csv(index=False)
    assert "Set aside Review (text; --text-column maps it)." in read(content).notes
    data = read(content, text_column="review", label_column="KIND")
    assert (data.texts, data.labels.tolist(), data.ids) == (TEXTS, KINDS, list("abcd"))


def test_empty_texts_keep_their_place_and_are_flagged(read):
    texts = [*TEXTS[:2], "", *TEXTS[2:]]
    table = pd.DataFrame({"text": texts})
    for data in [read("\n".join(texts), "a.txt"), read(table.to_csv()), read(table.to_csv(index=False))]:
        assert data.texts == texts
        assert data.empty.tolist() == [False, False, True, False, False]


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1251", ["Кошка спит на тёплом окне", "Наша кошка любит молоко", "Поезд идёт в большой город"]),
        ("cp932", ["私の猫は窓の近くで寝ています", "私の猫は牛乳が大好きです", "電車、東京駅到着"]),
        ("utf-8", ["我的猫在窗户旁边睡觉", "我的猫非常喜欢喝牛奶", "火车今天早上开往北京"]),
        ("utf-16", ["बिल्ली खिड़की पर सोती है", "हमारी बिल्ली दूध पीती है", "रेलगाड़ी बड़े शहर जाती है"]),
        ("utf-8", ["แมวนอนอยู่ข้างหน้าต่าง", "แมวชอบดื่มนมมากมาย", "รถไฟไปกรุงเทพทุกวัน"]),
    ],
    ids=["Russian", "Japanese", "Chinese", "Hindi", "Thai"],
)
@pytest.mark.parametrize("header", ["", "text\n"], ids=["bare", "header"])
def test_other_languages(read, encoding, texts, header):
    data = read((header + "\n".join(texts)).encode(encoding))
    assert data.texts == texts
    similarity = (data.features @ data.features.T).toarray()
    assert similarity[0, 1] > similarity[0, 2]


def test_a_new_file_gets_the_fitted_words_and_column(read, refusal):
    fitted = read(TABLE.to_csv())
    new = pd.DataFrame({"review": [TEXTS[2]], "note": ["a much longer remark on nothing at all " * 3]})
    for data in [
        read(new.to_csv(index=False), featurizer=fitted.featurizer),
        read(TEXTS[2], "a.txt", featurizer=fitted.featurizer),
    ]:
        np.testing.assert_allclose(data.features.toarray(), fitted.features[[2]].toarray())
    assert "--text-column" in refusal(read, "a,b\n1,2\n", featurizer=fitted.featurizer)


def test_a_folder_of_texts(tmp_path):
    names = ["food/2.txt", "food/10.TXT", "sport/a.md", "sport/old/b"]
    for name, text, encoding in zip(names, TEXTS, ["cp1252", "utf-16", "utf-8", "utf-8-sig"], strict=True):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n", encoding)
    for name in ["photo.jpg", "food/broken.txt", ".DS_Store"]:
        (tmp_path / name).write_bytes(bytes(range(256)))
    data = read_input(tmp_path)
    assert (data.ids, data.texts, data.labels.tolist()) == (names, TEXTS, KINDS)
    assert "Skipped, as not readable text: food/broken.txt (it is not a text file), photo.jpg." in data.notes


def test_web_pages_and_word_documents_give_their_words(tmp_path):
    for folder in ("food", "sport"):
        (tmp_path / folder).mkdir()
    page = "<style>p {color: red}</style><h1>Caf&eacute;</h1><p>Fresh <b>b</b>read<script>var x</script>"
    (tmp_path / "food/a.html").write_text(page)
    runs = "<w:p><w:r><w:t>The stri</w:t></w:r><w:r><w:t>ker</w:t><w:delText>not</w:delText></w:r></w:p>"
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(tmp_path / "sport/b.docx", "w") as archive:
        body = f"<w:body>{runs}<w:p><w:r><w:t>scored</w:t></w:r></w:p></w:body>"
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{space}">{body}</w:document>')
    for name in ("README", "sport/~$b.docx", "sport/c.docx", "sport/d.pdf"):
        (tmp_path / name).write_text("Some words")
    data = read_input(tmp_path)
    assert data.texts == ["Some words", "Café Fresh bread", "The striker\nscored"]
    assert data.labels.tolist() == ["", "food", "sport"]
    assert "c.docx (it is damaged, or is no Word document), sport/d.pdf; turn PDF" in data.notes[1]


def test_a_folder_without_texts_says_what_it_holds(tmp_path, refusal):
    (tmp_path / "table.csv").write_text("a,b\n")
    assert "no text files, only table.csv" in refusal(read_input, tmp_path)
