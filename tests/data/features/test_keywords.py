import pytest

from pyro_models.data.features.keywords import cluster_keywords
from pyro_models.data.features.words import count_words
from pyro_models.errors import InputError


def keywords(texts, labels, **options):
    return cluster_keywords(*count_words(texts), labels, **options)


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


def test_labels_of_another_length_are_refused():
    with pytest.raises(InputError, match="3 labels"):
        keywords(["atom", "star"], [0, 1, 1])
