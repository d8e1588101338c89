"""Bytes become text by one call of chardet, or by the encoding that is given."""

import pytest

from pyro_models.data import read_input

REVIEWS = {
    "cp1250": ["Obsługa była bardzo miła i szybka", "Zamówienie dotarło późno, a pudełko było zgniecione"],
    "cp1254": ["Ürün çok güzel, teşekkür ederim", "Kargo geç geldi ve kutu yırtılmıştı"],  # noqa: RUF001
    "cp1252": ["Die Lieferung kam spät, aber die Größe passt", "Für den Preis ein schönes Gerät"],
    "cp1251": ["Доставка была очень быстрой", "Коробка пришла помятой и грязной"],
}
CZECH = ["Zboží přišlo včas a v pořádku", "Příště objednám ještě jednou, děkuji"]
FRENCH = ["Le colis est arrivé très tôt", "Un goût délicieux, à commander sans hésiter"]


@pytest.mark.parametrize(
    ("encoding", "texts"), [*REVIEWS.items(), ("cp1250", CZECH), ("cp1252", FRENCH)], ids=lambda x: str(x)[:9]
)
def test_a_code_page_is_found_and_named(read, encoding, texts):
    data = read("\n".join(texts).encode(encoding), "a.txt")
    assert data.texts == texts
    assert any(note.startswith(f"Read as {encoding}, as in") and "--encoding" in note for note in data.notes)


@pytest.mark.parametrize("cell", ["£{}", "{} €"])
def test_a_western_table_with_nothing_but_a_sign(read, cell):
    rows = "".join(f"North,{cell.format(price)},{price % 7}.5\n" for price in range(120, 400, 9))
    data = read(f"region,price,weight\n{rows}".encode("cp1252"))
    assert data.feature_names == ["price", "weight"]


def test_an_accent_far_into_a_file_is_seen(read):
    content = "plain words in a row\n" * 12_000 + FRENCH[0]
    assert read(content, "a.txt").texts[-1] == FRENCH[0]


def test_the_encoding_can_be_given(tmp_path, read, refusal):
    content = "\n".join(FRENCH).encode("mac-roman")
    assert read(content, "a.txt", encoding="macintosh").texts == FRENCH
    assert read_input(tmp_path, encoding="mac-roman").texts == ["\n".join(FRENCH)]
    assert r"is not utf-8, at b'Le colis est arriv\x8e'" in refusal(read, content, "a.txt", encoding="UTF8")
    for name in ("klingon", "zip"):
        assert "is not known" in refusal(read, content, "a.txt", encoding=name)
    assert "--encoding does not apply" in refusal(read, content, "a.npy", encoding="utf-8")


def test_a_file_in_two_encodings_shows_a_garbled_word_in_its_note(read):
    data = read(FRENCH[0].encode() + b"\n" + FRENCH[1].encode("cp1252"), "a.txt")
    assert any(
        "as in 'arriv" in note and "arrivé" not in note and "--encoding" in note for note in data.notes
    )
