import pytest

from pyro_models.data.features.keywords import cluster_keywords
from pyro_models.data.features.text_features import text_dataset
from pyro_models.data.features.words import Tokens
from pyro_models.errors import InputError


def keywords(texts, labels, **options):
    tokens = Tokens.of(texts).without_stop_words()
    return cluster_keywords(tokens.counts(), tokens.words, labels, **options)


def test_frequent_and_distinctive_words_beat_shared_rare_and_repeated_ones():
    church = ["people church prayer"] * 12 + ["people church"] * 8 + ["people " + "narthex " * 200]
    found = keywords(church + ["people atom"] * 60, [0] * 21 + [1] * 60, count=2)
    assert found[0] == ["church", "prayer"]
    assert found[1][0] == "atom"


def test_a_function_word_that_differs_slightly_comes_last():
    first = ["und haus"] * 14_000 + ["haus"] * 5_900 + ["kirche haus"] * 100
    second = ["und haus"] * 8_000 + ["haus"] * 12_000
    assert keywords(first + second, [0] * 20_000 + [1] * 20_000)[0] == ["kirche", "und"]


def test_a_lone_cluster_is_named_by_its_commonest_words():
    assert keywords(["atom star", "star", "comet"], [0, 0, -1]) == [["star", "atom"]]


def test_clusters_without_words_get_none():
    assert keywords(["atom", "", "star"], [0, 1, 3]) == [["atom"], [], [], ["star"]]


def test_a_phrase_replaces_the_words_that_seldom_occur_without_it():
    news = [f"It is in the New York Times, as is the {word} of it." for word in ["mayor", "vote"] * 10]
    cards = ["It is a credit card, and so it was."] * 6 + ["Card, fee: it is what it is."] * 14
    data = text_dataset("texts", news + cards)
    found = cluster_keywords(data.term_counts, data.vocabulary, [0] * 20 + [1] * 20)
    assert found == [["new york", "mayor", "vote"], ["card", "fee", "credit card"]]
    assert "new york" not in data.feature_names


def test_labels_of_another_length_are_refused():
    with pytest.raises(InputError, match="3 labels"):
        keywords(["atom", "star"], [0, 1, 1])
