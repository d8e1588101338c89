"""`npdv apply`, after `npdv fit` on generated tables and texts."""

import importlib.machinery
import importlib.util
import io
import json
import shutil
import sys
import types
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

from pyro_models import NPDV
from pyro_models.cli.npdv import main
from pyro_models.data.features import embedder
from pyro_models.errors import InputError
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule

BLOBS, KINDS = make_blobs(130, 4, centers=3, random_state=1)
TABLE = pd.DataFrame((BLOBS * [1, 1000, 0.01, 5]).round(4), columns=["width", "mass", "depth", "speed"])
TABLE.insert(0, "id", [f"s{n}" for n in range(130)])
TOPICS = [
    "river lake shore boat fish water harbour sail",
    "court judge trial jury lawyer crime verdict appeal",
]
TEXTS = [" ".join(np.random.default_rng(n).choice(TOPICS[n % 2].split(), 12)) for n in range(100)]

needs_the_extra = pytest.mark.skipif(
    importlib.util.find_spec("sentence_transformers") is None, reason="needs the embedder extra"
)


def brief(*_):
    parts = {"likelihood": GaussianLikelihood(16), "schedule": Schedule(10, 1, 2, 5)}
    return NPDV(**parts, max_clusters=12, standardize=False, device="cpu")


def fit(source, *options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pyro_models.cli.npdv.fit.build_model", brief)
        assert main(["fit", "--input", str(source), "--out", str(source.parent / "run"), *options]) == 0
    return source.parent / "run"


def lines(path, texts):
    path.write_text("\n".join(texts), encoding="utf-8")
    return path


@pytest.fixture
def apply(capsys):
    """The table that the command prints, or else its error."""

    def run(model, source, *options):
        capsys.readouterr()
        status = main(["apply", str(model), "--input", str(source), *map(str, options)])
        printed = capsys.readouterr()
        return (
            printed.err.splitlines()[-1]
            if status or not printed.out
            else pd.read_csv(io.StringIO(printed.out))
        )

    return run


@pytest.fixture(scope="module")
def table_run(tmp_path_factory):
    source = tmp_path_factory.mktemp("table") / "table.csv"
    TABLE[:120].to_csv(source, index=False)
    return fit(source)


@pytest.fixture(scope="module")
def text_run(tmp_path_factory):
    source = tmp_path_factory.mktemp("text") / "texts.csv"
    pd.DataFrame({"review": TEXTS}).to_csv(source, index=False)
    return fit(source, "--text-column", "review")


def test_the_fitted_file_comes_back_as_it_was_fitted(apply, table_run, text_run):
    for run, name in ((table_run, "table.csv"), (text_run, "texts.csv")):
        columns = ["id", "x", "y", "cluster", "probability"]
        fitted = pd.read_csv(run / "points.csv")[columns]
        pd.testing.assert_frame_equal(apply(run / "model", run.parent / name)[columns], fitted)


def test_new_rows_in_any_layout(apply, table_run, tmp_path):
    TABLE[120:].to_csv(tmp_path / "clean.csv", index=False)
    clean = apply(table_run, tmp_path / "clean.csv")
    fitted = pd.read_csv(table_run / "points.csv")["cluster"]
    assert clean["cluster"].tolist() == [fitted[KINDS[:120] == kind].iloc[0] for kind in KINDS[120:]]

    messy = TABLE[120:].assign(other=1.5).rename(columns=str.upper).iloc[:, ::-1]
    messy.to_csv(tmp_path / "messy.csv", sep=";", decimal=",", encoding="utf-16", index=False)
    placed = apply(table_run, tmp_path / "messy.csv")
    assert (placed.pop("OTHER") == "1,5").all()
    pd.testing.assert_frame_equal(placed.rename(columns=str.lower), clean)
    TABLE[120:121].to_csv(tmp_path / "one.csv", index=False)
    pd.testing.assert_frame_equal(apply(table_run, tmp_path / "one.csv").iloc[:, 1:], clean.iloc[:1, 1:])


def test_the_options_for_reading_and_an_empty_row(apply, table_run, tmp_path):
    content = "Próba\nid;width;mass;depth;speed\nż1;1;4.250;0;3\n;;;;\nż2;2;6.100;0;3\nż3;?;broken;row;;;x\n"
    (tmp_path / "a.csv").write_text(content, "iso8859-2")
    options = ["--encoding", "latin2", "--decimal", ",", "--header", 2, "--ignore-rows", 6, "--keep-rows", 5]
    placed = apply(table_run, tmp_path / "a.csv", *options, "--imputed", tmp_path / "filled.csv")
    assert (placed["id"].fillna("").tolist(), placed["empty"].tolist()) == (["ż1", "", "ż2"], [0, 1, 0])
    assert pd.read_csv(tmp_path / "filled.csv")["mass"][::2].tolist() == [4250, 6100]


def test_gaps_are_filled_in_the_files_units(apply, table_run, tmp_path):
    gapped = TABLE[120:].reset_index(drop=True).assign(speed=np.nan)
    gapped.loc[2, "mass"] = np.nan
    gapped.to_csv(tmp_path / "gaps.csv", index=False)
    apply(table_run, tmp_path / "gaps.csv", "--out", tmp_path / "new/p.csv", "--imputed", tmp_path / "f.csv")
    filled = pd.read_csv(tmp_path / "f.csv")
    assert filled.columns.tolist() == [*TABLE.columns, "mass_std", "speed_std"]
    pd.testing.assert_frame_equal(filled[gapped.columns].where(gapped.notna()), gapped, check_exact=True)
    assert (abs(filled["speed"] - TABLE["speed"][120:].to_numpy()) < 4 * filled["speed_std"]).all()
    assert 500 < filled["mass_std"][2] < 2000
    assert len(pd.read_csv(tmp_path / "new/p.csv")) == 10


def test_new_texts_and_empty_ones(apply, text_run, tmp_path):
    texts = ["A boat on the lake", "", "The judge and jury", "zebra quartz", "sail", "", "", "", *TEXTS[:17]]
    placed = apply(text_run, lines(tmp_path / "new.txt", texts))
    assert placed["cluster"][[0, 2]].tolist() == pd.read_csv(text_run / "points.csv")["cluster"][:2].tolist()
    assert placed["cluster"][0] != placed["cluster"][2]
    assert placed.index[placed["empty"] == 1].tolist() == [1, 3, 5, 6, 7]


def test_empty_texts_are_counted_in_a_warning(tmp_path, capsys):
    run = fit(lines(tmp_path / "texts.txt", [*TEXTS[:50], *[""] * 5, *TEXTS[55:]]))
    assert "warning: 5 texts have no usable word" in capsys.readouterr().err
    points = pd.read_csv(run / "points.csv")
    assert points["id"].tolist() == list(range(1, 101))
    assert points.index[points["empty"] == 1].tolist() == [50, 51, 52, 53, 54]


def test_the_choice_of_columns_and_of_missing_words_reaches_a_new_file(apply, tmp_path):
    table = TABLE.assign(kind=np.array(list("abc"))[KINDS], mass=TABLE["mass"].mask(TABLE.index == 3, -999))
    table.to_csv(tmp_path / "table.csv", index=False)
    run = fit(tmp_path / "table.csv", "--columns", "mass", "kind", "--columns", "depth", "--missing", "-999")
    placed = apply(run, tmp_path / "table.csv", "--imputed", tmp_path / "filled.csv")
    assert placed["cluster"].tolist() == pd.read_csv(run / "points.csv")["cluster"].tolist()
    filled = pd.read_csv(tmp_path / "filled.csv")
    assert filled.columns.tolist() == ["id", "mass", "kind=a", "kind=b", "kind=c", "depth", "mass_std"]
    assert filled.index[filled["mass_std"] > 0].tolist() == [3]


def test_long_documents_are_named_by_their_files(tmp_path):
    (tmp_path / "documents").mkdir()
    for number, text in enumerate(TEXTS):
        lines(tmp_path / f"documents/{number}.txt", [text] * 10)
    clusters = pd.read_csv(fit(tmp_path / "documents") / "clusters.csv")
    assert clusters["typical_1"].str.fullmatch(r"\d+\.txt").all()


def test_a_model_saved_from_python_matches_columns_by_name(apply, tmp_path):
    frame = pd.DataFrame(BLOBS, columns=list("abcd"))
    model = brief().fit(frame[:120])
    model.save(tmp_path / "model")
    frame[120:][list("dcba")].to_csv(tmp_path / "new.csv", index=False)
    placed = apply(tmp_path / "model", tmp_path / "new.csv")
    np.testing.assert_allclose(placed["log_density"], model.score_samples(frame[120:]), rtol=1e-6)


def test_mistakes_are_named_and_overwrite_nothing(apply, table_run, text_run, tmp_path):
    table, texts, out = table_run.parent / "table.csv", lines(tmp_path / "t.txt", TEXTS), tmp_path / "out.csv"
    TABLE.drop(columns="depth").to_csv(tmp_path / "short.csv", index=False)
    np.save(tmp_path / "narrow.npy", BLOBS[:, :3])
    shutil.copytree(table_run / "model", tmp_path / "cut", ignore=shutil.ignore_patterns("featurizer"))
    apply(table_run, table, "--out", out)
    earlier = out.read_bytes()
    assert "no column 'depth'" in apply(table_run, tmp_path / "short.csv", "--out", out)
    assert "expected 4 columns" in apply(table_run, tmp_path / "narrow.npy", "--out", out)
    assert "fitted to numbers" in apply(table_run, texts, "--out", out)
    assert "fitted to text" in apply(text_run, texts, "--imputed", out)
    assert "not a saved model" in apply(tmp_path, table, "--out", out)
    assert "is incomplete" in apply(tmp_path / "cut", table, "--out", out)
    assert "fitted without one" in apply(text_run, texts, "--embedder", "other")
    assert "not the input" in apply(table_run, table, "--out", table)
    assert out.read_bytes() == earlier


class BagOfWords:
    """Stands in for a SentenceTransformer: its folder holds the seed of random word vectors."""

    def __init__(self, folder, device, trust_remote_code, model_kwargs):
        assert trust_remote_code is False
        assert model_kwargs == {"use_safetensors": True}
        self.seed = int(Path(folder, "seed").read_text())

    def encode(self, texts, normalize_embeddings, show_progress_bar):
        def vector(word):
            return np.random.default_rng([self.seed, zlib.crc32(word.encode())]).normal(size=24)

        sums = np.array([sum(map(vector, text.split())) for text in texts])
        return sums / np.linalg.norm(sums, axis=1, keepdims=True) if normalize_embeddings else sums


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    module = types.ModuleType("sentence_transformers")
    module.__spec__ = importlib.machinery.ModuleSpec(module.__name__, None)
    module.SentenceTransformer, module.__version__ = BagOfWords, "6.0.0"
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(embedder, "_model", embedder._model.__wrapped__)
    (tmp_path / "encoder").mkdir()
    (tmp_path / "encoder/seed").write_text("0")
    return tmp_path / "encoder"


def test_the_embedder_is_saved_with_the_model(apply, stand_in, tmp_path):
    run = fit(lines(tmp_path / "texts.txt", TEXTS), "--embedder", str(stand_in))
    assert NPDV.load(run / "model").n_features_in_ == 24
    assert {"river", "court"} <= set(", ".join(pd.read_csv(run / "clusters.csv")["keywords"]).split(", "))
    new = lines(tmp_path / "new.txt", [*TOPICS, "", *TEXTS[:2]])
    placed = apply(run, new)
    assert placed["cluster"][0] == placed["cluster"][3] != placed["cluster"][1] == placed["cluster"][4]
    assert placed["empty"].tolist() == [0, 0, 1, 0, 0]

    moved = stand_in.rename(tmp_path / "moved")
    assert "no such folder" in apply(run, new)
    pd.testing.assert_frame_equal(apply(run, new, "--embedder", moved), placed)
    (moved / "seed").write_text("1")
    assert "gives other vectors" in apply(run, new, "--embedder", moved)


def test_an_embedder_shows_progress_and_sees_no_footer(apply, stand_in, tmp_path, capsys):
    footer = " This message is confidential and is meant for the named recipient only."
    source = lines(tmp_path / "texts.txt", [text + footer * (n % 4 < 2) for n, text in enumerate(TEXTS)])
    words = lines(tmp_path / "stop.txt", ["River", "court"])
    run = fit(source, "--embedder", str(stand_in), "--stop-words", str(words))
    assert "100 of 100 distinct texts" in capsys.readouterr().err
    keywords = set(", ".join(pd.read_csv(run / "clusters.csv")["keywords"]).split(", "))
    assert keywords == set(" ".join(TOPICS).split()) - {"river", "court"}
    placed = apply(run, lines(tmp_path / "new.txt", [TOPICS[0], TOPICS[0] + footer]))
    assert placed["x"][0] == placed["x"][1]


def test_an_embedder_that_could_run_code_is_refused(stand_in, monkeypatch):
    (stand_in / "2_Dense").mkdir()
    (stand_in / "2_Dense/pytorch_model.bin").touch()
    with pytest.raises(InputError, match="is a pickle"):
        embedder.Embedder.load(str(stand_in))
    monkeypatch.setattr(sys.modules["sentence_transformers"], "__version__", "5.1.0")
    with pytest.raises(InputError, match="sentence-transformers>=6"):
        embedder.Embedder.load(str(stand_in))


@needs_the_extra
def test_a_real_embedder_knows_words_that_the_fit_never_saw(apply, tmp_path):
    run = fit(lines(tmp_path / "texts.txt", TEXTS), "--embedder", "all-MiniLM-L6-v2")
    placed = apply(
        run, lines(tmp_path / "new.txt", ["A canoe drifts downstream", "The defendant was acquitted"])
    )
    fitted = pd.read_csv(run / "points.csv")["cluster"]
    assert [set(np.flatnonzero(fitted == cluster) % 2) for cluster in placed["cluster"]] == [{0}, {1}]


@needs_the_extra
def test_a_real_embedders_own_code_never_runs(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\nclass Layer: ...\n")
    (tmp_path / "modules.json").write_text(
        json.dumps([{"idx": 0, "name": "0", "path": "", "type": "own.Layer"}])
    )
    with pytest.raises(InputError, match=r"own\.Layer"):
        embedder.Embedder.load(str(tmp_path))
    assert not (tmp_path / "ran").exists()
