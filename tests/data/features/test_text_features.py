import json
import string

import numpy as np
import pytest
import safetensors.numpy
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from pyro_models.data.features.featurizers import restore_featurizer
from pyro_models.data.features.stop_words import built_in
from pyro_models.data.features.text_features import text_dataset
from pyro_models.data.features.words import split_words
from pyro_models.errors import InputError

NOTES = [
    "The comet passed the planet, and the comet's tail glowed.",
    "Bread needs flour, water and a hot oven.",
    "",
    "It is what it is, he said.",
    "A planet orbits its star.",
]


def word(number):
    return "w" + "".join(string.ascii_lowercase[int(digit)] for digit in f"{number:04}")


def topical_texts(topics, words_per_topic=60, length=4):
    rng = np.random.default_rng(0)
    drawn = rng.integers(words_per_topic, size=(len(topics), length)) + words_per_topic * topics[:, None]
    return [" ".join(map(word, row)) for row in drawn]


RUNNING_TOPICS = np.repeat(np.random.default_rng(1).integers(8, size=120), 20)
FEW_TEXTS = topical_texts(np.arange(400) % 4, words_per_topic=500, length=30)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("We didn't win; they WON in 1961.", ["we", "win", "they", "won", "in"]),
        ("A PC with X11, 3D and B-52s, 19th of 1960s", ["pc", "with", "x11", "3d", "and", "of"]),
        ("Größe: PC, 3D на 12", ["größe", "pc", "3d"]),
        ("see https://example.org/page or ann@example.org today", ["see", "or", "today"]),
        ('<span class="big">caf&eacute;</span> if one < two', ["café", "if", "one", "two"]),
        ("Größe cafe\u0301 ﬁnal", ["größe", "café", "final"]),
        ("Привет, мир", ["привет", "мир"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("اللغة العربية", ["اللغة", "العربية"]),
        ("東京大学。Tokyo猫", ["東京", "京大", "大学", "tokyo", "猫"]),
        ("コーヒー", ["コー", "ーヒ", "ヒー"]),
        ("학교에서", ["학교", "교에", "에서"]),
        ("กินข้าว", ["กิน", "นข้", "ข้า", "าว"]),
    ],
)
def test_words_in_any_script(text, words):
    assert split_words(text) == words


def test_tfidf_equals_scikit_learns():
    reference = TfidfVectorizer(sublinear_tf=True, token_pattern="[a-z]{2,}", stop_words=list(built_in()))
    expected = reference.fit_transform(NOTES).toarray()
    data = text_dataset("notes", NOTES)
    assert data.feature_names == list(reference.get_feature_names_out())
    np.testing.assert_allclose(data.features.toarray(), expected, atol=1e-6)
    assert data.term_counts[0, data.vocabulary.index("comet")] == 2
    assert data.empty.tolist() == [False, False, True, True, False]


def test_texts_without_any_word_are_refused():
    with pytest.raises(InputError, match="no text has a usable word"):
        text_dataset("notes", ["", "it is", "42"])


def test_running_text_gets_vectors_that_join_texts_with_no_word_in_common():
    data = text_dataset("book", topical_texts(RUNNING_TOPICS))
    assert not sparse.issparse(data.features)
    np.testing.assert_allclose(np.linalg.norm(data.features, axis=1), 1, atol=1e-5)
    first, same_topic, other_topic = data.featurizer.transform([word(0), word(1), word(60)])
    assert first @ same_topic > first @ other_topic + 0.2


@pytest.mark.parametrize(
    "texts",
    [
        topical_texts(np.random.default_rng(2).permutation(RUNNING_TOPICS)),
        topical_texts(np.sort(RUNNING_TOPICS)),
        np.repeat(topical_texts(np.random.default_rng(2).integers(8, size=1200)), 2).tolist(),
        topical_texts(RUNNING_TOPICS[:1200], length=100),
    ],
    ids=["shuffled", "sorted by class", "each text twice", "long"],
)
def test_other_texts_get_tfidf(texts):
    assert sparse.issparse(text_dataset("file", texts).features)


def test_the_vocabulary_grows_until_short_texts_keep_their_words():
    topics = np.zeros(3000, dtype=int)
    short = text_dataset("short", topical_texts(topics, words_per_topic=3000))
    long = text_dataset("long", topical_texts(topics, words_per_topic=3000, length=60))
    assert short.features.shape[1] > 2000
    assert long.features.shape[1] == 1000 < len(long.vocabulary)


def test_a_small_collection_gets_topics_that_join_texts_with_few_words_in_common():
    features, topics = text_dataset("few", FEW_TEXTS).features, np.arange(400) % 4
    same = (topics[:, None] == topics) & ~np.eye(400, dtype=bool)
    words = TfidfVectorizer().fit_transform(FEW_TEXTS).toarray()
    assert features.shape == (400, 20)
    assert (features @ features.T)[same].mean() > 5 * (words @ words.T)[same].mean()
    assert abs(features @ features.T)[topics[:, None] != topics].mean() < 0.1


@pytest.mark.parametrize(
    "texts", [NOTES, topical_texts(RUNNING_TOPICS), FEW_TEXTS], ids=["tfidf", "vectors", "topics"]
)
def test_a_saved_featurizer_gives_each_text_its_fitted_features(texts):
    data = text_dataset("texts", texts)
    config, arrays = data.featurizer.state()
    restored = restore_featurizer(
        json.loads(json.dumps(config)), safetensors.numpy.load(safetensors.numpy.save(arrays))
    )
    again = sparse.csr_matrix(restored.transform([texts[4], texts[0], "unheard words"])).toarray()
    np.testing.assert_allclose(again[:2], sparse.csr_matrix(data.features[[4, 0]]).toarray(), atol=1e-6)
    assert not again[2].any()


def test_an_unknown_kind_of_featurizer_is_refused():
    with pytest.raises(InputError, match="later release"):
        restore_featurizer({"kind": "sound"}, {})
