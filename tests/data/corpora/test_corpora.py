import io
import tarfile
import zipfile

import nltk.data
import numpy as np
import pooch
import pytest
from sklearn.neighbors import KNeighborsClassifier

from pyro_models.data.corpora import brown
from pyro_models.data.corpora.loaders import load_20newsgroups, load_brown
from pyro_models.data.features.keywords import cluster_keywords
from pyro_models.errors import InputError

SMALL_BROWN = {
    "cats.txt": "ca01 news\ncd01 religion\n",
    "ca01": (
        "\n\n\tThe/at mayor/nn (/( aged/vbn 50/cd )/) asked/vbd ,/, ``/`` Why/wrb vote/vb ''/'' ?/. ?/.\n"
        "Turnout/nn fell/vbd 1/2/cd point/nn ,/, or/cc .5/cd ;/. ;/.\n\n\n\tYes/rb ./.\n\n"
    ),
    "cd01": "\tThe/at church/nn bells/nns rang/vbd ./.\n",
}


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """An empty data folder, no other copy of anything, and a network that refuses."""

    def refuse(*_):
        raise ConnectionError

    monkeypatch.setenv("PYRO_MODELS_DATA", str(tmp_path))
    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", refuse)
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path / "own")])
    return tmp_path


def write_brown(folder):
    (folder / "corpora").mkdir(parents=True)
    with zipfile.ZipFile(folder / "corpora/brown.zip", "w") as archive:
        for name, content in SMALL_BROWN.items():
            archive.writestr(f"brown/{name}", content)
    return folder / "corpora/brown.zip"


@pytest.mark.parametrize("place", ["nltk_data", "own", "cache/nltk_data"])
def test_brown_sentences_are_readable_wherever_the_corpus_lies(offline, place):
    write_brown(offline / place)
    data = load_brown()
    assert data.texts == [
        'The mayor (aged 50) asked, "Why vote"?',
        "Turnout fell 1/2 point, or .5;",
        "Yes.",
        "The church bells rang.",
    ]
    assert data.ids == ["ca01:1", "ca01:2", "ca01:3", "cd01:1"]
    assert data.labels.tolist() == ["news", "news", "news", "religion"]
    assert data.empty.tolist() == [False, False, True, False]
    assert nltk.data.path == [str(offline / "own")]


def test_brown_units_from_an_unpacked_copy(offline):
    archive = write_brown(offline / "own")
    with zipfile.ZipFile(archive) as packed:
        packed.extractall(archive.parent)
    archive.unlink()
    paragraphs, documents = load_brown("paragraph"), load_brown("document")
    assert paragraphs.ids == ["ca01:1", "ca01:2", "cd01:1"]
    assert documents.ids == ["ca01", "cd01"]
    assert documents.texts[0].splitlines() == paragraphs.texts[:2]
    with pytest.raises(InputError, match="unit must be one of"):
        load_brown("page")


def test_a_limit_picks_rows_of_the_whole_corpus(offline):
    write_brown(offline / "own")
    whole, part = load_brown(), load_brown(limit=2, seed=3)
    rows = [whole.ids.index(name) for name in part.ids]
    assert len(rows) == 2
    assert part.texts == [whole.texts[row] for row in rows]
    assert part.empty.tolist() == whole.empty[rows].tolist()
    assert (part.features != whole.features[rows]).nnz == 0
    assert (part.term_counts != whole.term_counts[rows]).nnz == 0


def test_without_brown_the_message_gives_commands(offline):
    with pytest.raises(InputError, match=r"brown\.zip could not be downloaded.*micromamba create") as caught:
        load_brown()
    assert "\n" not in str(caught.value)


def test_a_damaged_brown_is_named(offline):
    archive = write_brown(offline / "own")
    archive.write_bytes(archive.read_bytes()[:200])
    with pytest.raises(InputError, match=r"cannot read the Brown corpus at .*brown\.zip"):
        load_brown()


def test_newsgroups_lose_their_headers_and_gain_parent_classes(offline):
    parents = {
        "alt.atheism": "religion",
        "misc.forsale": "misc",
        "sci.med": "sci",
        "talk.politics.misc": "politics",
        "talk.religion.misc": "religion",
    }
    path = offline / "20newsgroups/20news-bydate.tar.gz"
    path.parent.mkdir()
    with tarfile.open(path, "w:gz") as archive:
        for group in reversed(parents):
            post = f"Newsgroups: {group}\n\nCafé\n\nsecond part\n".encode("latin-1")
            member = tarfile.TarInfo(f"20news-bydate-train/{group}/7")
            member.size = len(post)
            archive.addfile(member, io.BytesIO(post))
    data = load_20newsgroups()
    assert data.ids == [f"train/{group}/7" for group in parents]
    assert data.labels.tolist() == list(parents.values())
    assert set(data.texts) == {"Café\n\nsecond part"}

    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="is damaged"):
        load_20newsgroups()


def test_real_brown_sentences_carry_their_topics(real_data):
    real_data("nltk_data/corpora/brown.zip")
    data = load_brown()
    assert data.features.shape == (57_340, 60)
    assert data.empty.mean() < 0.04
    assert len(set(data.ids)) == 57_340

    genres, codes = np.unique(data.labels, return_inverse=True)
    named = dict(zip(genres, cluster_keywords(data.term_counts, data.vocabulary, codes), strict=True))
    assert {"god", "church"} <= set(named["religion"])
    # From other documents, since a sentence is not meant to give its own away. The largest genre scores 0.13.
    odd = np.array([int(name[3]) % 2 == 1 for name in data.ids])
    neighbours = KNeighborsClassifier(10).fit(data.features[odd][::3], codes[odd][::3])
    assert neighbours.score(data.features[~odd][::10], codes[~odd][::10]) > 0.22


def test_real_brown_is_divided_as_nltk_divides_it(real_data, monkeypatch):
    archive = real_data("nltk_data/corpora/brown.zip")
    monkeypatch.setattr(nltk.data, "path", [str(archive.parents[1])])
    root = nltk.data.ZipFilePathPointer(str(archive), "brown/")
    corpus = nltk.corpus.reader.TaggedCorpusReader(root, r"c[a-z]\d\d")

    def letters(sentence):
        return "".join(filter(str.isalnum, "".join(sentence)))

    for name in corpus.fileids()[::50]:
        ours = brown.parse_paragraphs(corpus.raw(name))
        assert [list(map(letters, p)) for p in ours] == [list(map(letters, p)) for p in corpus.paras(name)]
