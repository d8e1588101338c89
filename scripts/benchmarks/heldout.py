"""Six small sets unlike the suite's: small tables, uneven classes and other text."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import scale

from benchmarks.sets import LabelledSet, write_set
from pyro_models.cli.command import Parser, run
from pyro_models.cli.output_folder import check_writable
from pyro_models.data import brown
from pyro_models.data.corpora import load_20newsgroups
from pyro_models.data.datasets import load_mnist

MNIST_TRAINING_IMAGES = 60_000
TEXTS = 1500
PASSAGE_SENTENCES = 20
GENRE_GROUPS = {
    "press": ["news", "editorial", "reviews"],
    "prose": ["religion", "hobbies", "lore", "belles_lettres", "government"],
    "learned": ["learned"],
    "fiction": ["fiction", "mystery", "science_fiction", "adventure", "romance", "humor"],
}
GROUPS = ["comp.graphics", "rec.autos", "rec.sport.hockey", "sci.med", "sci.space", "talk.politics.mideast"]


def iris() -> LabelledSet:
    return _shuffled("iris", *datasets.load_iris(return_X_y=True))


def wine() -> LabelledSet:
    X, y = datasets.load_wine(return_X_y=True)
    return _shuffled("wine", scale(X), y)


def breast_cancer() -> LabelledSet:
    X, y = datasets.load_breast_cancer(return_X_y=True)
    return _shuffled("breast-cancer", scale(X), y)


def uneven_mnist() -> LabelledSet:
    """Training images (the suite has test images): 600 zeros, and each later digit 0.7 times as often."""
    mnist = load_mnist()
    y = np.asarray(mnist.labels)[:MNIST_TRAINING_IMAGES]
    rows = np.concatenate([np.flatnonzero(y == str(d))[: round(600 * 0.7**d)] for d in range(10)])
    return _shuffled("mnist-uneven", mnist.features[rows], y[rows])


def brown_passages() -> LabelledSet:
    """Runs of 20 sentences of the Brown corpus, labelled by four groups of its genres."""
    group_of = {genre: group for group, genres in GENRE_GROUPS.items() for genre in genres}
    passages = []
    for document in brown.read_documents():
        sentences = [sentence for paragraph in document.paragraphs for sentence in paragraph]
        for end in range(PASSAGE_SENTENCES, len(sentences) + 1, PASSAGE_SENTENCES):
            passages.append((" ".join(sentences[end - PASSAGE_SENTENCES : end]), group_of[document.genre]))
    return _text_set("brown-passages", passages)


def six_newsgroups() -> LabelledSet:
    """Six single groups. The suite's set is drawn from the same corpus, so some posts are in both."""
    posts = load_20newsgroups()
    groups = [name.split("/")[1] for name in posts.ids or ()]
    labelled = zip(posts.texts or (), groups, strict=True)
    return _text_set("six-newsgroups", [(text, group) for text, group in labelled if group in GROUPS])


def _text_set(name: str, labelled: Sequence[tuple[str, str]]) -> LabelledSet:
    chosen = np.random.default_rng(0).permutation(len(labelled))[:TEXTS]
    texts, y = zip(*(labelled[i] for i in chosen), strict=True)
    tfidf = TfidfVectorizer(
        token_pattern=r"\b[a-z]{3,}\b", stop_words="english", max_features=1000, sublinear_tf=True
    )
    return _shuffled(name, tfidf.fit_transform(texts).toarray(), np.array(y))


def _shuffled(name: str, X: np.ndarray, y: np.ndarray) -> LabelledSet:
    order = np.random.default_rng(0).permutation(len(y))
    return LabelledSet(name, X[order].astype(np.float32), y[order])


def write_all(args: argparse.Namespace) -> None:
    check_writable(args.out)
    for make in (iris, wine, breast_cancer, uneven_mnist, brown_passages, six_newsgroups):
        data = make()
        rows, columns = data.X.shape
        print(f"{write_set(data, args.out)}: {rows} x {columns}, {len(np.unique(data.y))} classes")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(description="Write the held-out sets, for benchmark_npdv.py.")
    parser.add_argument(
        "--out", type=Path, default="runs/heldout", metavar="DIR", help="default: %(default)s"
    )
    parser.set_defaults(handler=write_all)
    return run(parser, argv)
