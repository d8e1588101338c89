from dataclasses import astuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs

from pyro_models.npdv import Schedule
from pyro_models.visualization import TSNE
from tests.manual import run_page

TOPICS = ["river lake shore boat fish water", "court judge trial jury lawyer crime"]


def test_the_manuals_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Schedule.__init__, "__defaults__", astuple(Schedule(1, 0)))
    monkeypatch.setattr(TSNE, "steps", 10)
    table = pd.DataFrame(
        make_blobs(60, 4, random_state=1)[0], columns=["spend", "age", "visits", "satisfaction"]
    )
    table = table.astype(object).mask(np.eye(60, 4, dtype=bool), "unknown")
    table.to_excel("customers.xlsx", index=False)
    table[:9].to_csv("new-customers.csv", index=False)
    texts = [" ".join(np.random.default_rng(n).choice(TOPICS[n % 2].split(), 9)) for n in range(60)]
    names = run_page("docs/data.md", texts=texts)
    np.testing.assert_allclose(names["later"].features, names["data"].features[:9])
    assert names["later"].feature_names == ["spend", "age", "visits"]
    assert {"river", "court"} <= {word for words in names["keywords"] for word in words}
