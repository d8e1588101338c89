"""Stop words and shared passages. All texts here are generated."""

import json

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from pyro_models.data import text_dataset
from pyro_models.data.features.featurizers import restore_featurizer
from pyro_models.errors import InputError
from tests.data.features.test_text_features import NOTES, topical_texts
from tests.npdv.inputs.test_user_cases import brief

TOPICS = np.arange(300) % 3
BODIES = topical_texts(TOPICS, words_per_topic=25, length=12)
FOOTER = (
    "This message and any attachments are confidential and intended solely for the named recipient. Please "
    "notify the sender immediately, delete every copy, "
    "and consider the environment before printing reference {}."
)


def with_footer(footer):
    return [body + footer.format(row) * (row % 2) for row, body in enumerate(BODIES)]


def restored(featurizer):
    config, arrays = featurizer.state()
    return restore_featurizer(json.loads(json.dumps(config)), arrays)


def test_a_shared_footer_makes_no_clusters():
    data = text_dataset("mail", with_footer(" " + FOOTER))
    assert adjusted_rand_score(TOPICS, brief().fit(data.features).labels_) == 1


@pytest.mark.parametrize(
    "footer", [" " + FOOTER, "\n\nSent from my telephone", "\n本メールは送信専用アドレスから配信されています"]
)
def test_texts_have_the_features_of_their_bodies(footer):
    texts = with_footer(footer)
    data, plain = text_dataset("mail", texts), text_dataset("mail", BODIES)
    assert (data.texts, data.vocabulary) == (texts, plain.vocabulary)
    assert (data.features != plain.features).nnz == 0
    assert f"Left out of 150 texts: passages that many share, such as '{footer.strip()[:9]}" in data.notes[1]


def test_a_saved_featurizer_leaves_out_the_same_passages():
    featurizer = restored(
        text_dataset("mail", [*with_footer(" " + FOOTER), *["confidential"] * 2]).featurizer
    )
    assert featurizer.transform([FOOTER.format(7), "confidential"]).getnnz(axis=1).tolist() == [0, 1]


def test_copies_and_near_copies_are_no_footer():
    copies = [FOOTER.format(row) for row in range(40)] + [BODIES[0]] * 40
    assert not text_dataset("mail", BODIES + copies).featurizer.omissions.passages


def test_words_that_other_lists_drop_are_kept():
    words = ["3d", "bill", "fire", "interest", "pc", "system", "x11"]
    assert text_dataset("notes", [" and ".join(words), "It is 42."]).vocabulary == words


def test_the_users_stop_words_hold_for_later_texts_too(tmp_path):
    (path := tmp_path / "stop.txt").write_text("# not the planet\nCOMET, bread\nzebra\n", encoding="utf-16")
    for given in (path, ["COMET", "bread", "zebra"]):
        data = text_dataset("notes", NOTES, stop_words=given)
        assert set(text_dataset("notes", NOTES).vocabulary) - set(data.vocabulary) == {"comet", "bread"}
        assert "2 of your own" in data.notes[-1]
    later = text_dataset("later", ["zebra planet"], featurizer=restored(data.featurizer))
    assert later.vocabulary == ["planet"]


def test_bad_stop_words_are_refused(tmp_path):
    (tmp_path / "blank").write_text("# none\n")
    (tmp_path / "binary").write_bytes(bytes(range(32)) * 8)
    causes = {"blank": "holds no stop words", "binary": "not a text file", "absent": "No such file"}
    for given, cause in [("english", "list of words"), *((tmp_path / name, c) for name, c in causes.items())]:
        with pytest.raises(InputError, match=cause):
            text_dataset("notes", NOTES, stop_words=given)
    with pytest.raises(InputError, match="has its own"):
        text_dataset("notes", NOTES, stop_words=["star"], featurizer=text_dataset("notes", NOTES).featurizer)


def test_a_featurizer_of_the_first_release_splits_words_as_it_did():
    config = {"kind": "text", "terms": ["player", "système"], "column": None}
    old = restored(restore_featurizer(config, {"idf": np.ones(2, np.float32)}))
    assert old.transform(["mp3player", "système2"]).toarray().tolist() == [[1, 0], [0, 1]]
