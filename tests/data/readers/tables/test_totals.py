"""A total is a row that adds up, whatever it is called. All tables are generated."""

import numpy as np
import pandas as pd
import pytest

RNG = np.random.default_rng(0)
VALUES = pd.DataFrame(RNG.normal([170, 70, 68], 9, (40, 3)).round(1), columns=["height", "weight", "pulse"])
SHOPS = VALUES.assign(shop=[f"s{row}" for row in range(40)])[["shop", *VALUES]]
QUARTERS = [SHOPS[:7], SHOPS[7:20], SHOPS[20:22], SHOPS[22:]]


def row(name, values):
    return pd.DataFrame([{"shop": name, **values.round(2)}])


def total(name, part=SHOPS):
    return row(name, part[list(VALUES)].sum())


def saved(*parts):
    return pd.concat(parts)[list(SHOPS)].to_csv(index=False)


def with_subtotals(name):
    return [piece for part in QUARTERS for piece in (part, total(name, part))]


REPORTS = {
    "below": ([SHOPS, total("Total general")], "row 42"),
    "in Finnish": ([SHOPS, total("Yhteensä")], "row 42"),
    "without a name": ([SHOPS, total("")], "row 42"),
    "above": ([total("Razem"), SHOPS], "row 2"),
    "of unrounded values": ([SHOPS, row("Toplam", (VALUES.sum() + 0.2).round(1))], "row 42"),
    "with a mean among the sums": ([SHOPS, total("Kokku").assign(pulse=VALUES.pulse.mean())], "row 42"),
    "mean and deviation": ([SHOPS, row("Keskiarvo", VALUES.mean()), row("Hajonta", VALUES.std())], "42, 43"),
    "describe": (
        [SHOPS, VALUES.describe().rename_axis("shop").reset_index()],
        "42, 43, 44, 45, 46, 47, 48, 49",
    ),
    "subtotals": ([*with_subtotals("Razem"), total("Ogółem")], "rows 9, 23, 26, 45, 46"),
    "subtotals above": ([x for part in QUARTERS for x in (total("Region", part), part)], "2, 10, 24, 27"),
}


@pytest.mark.parametrize(("parts", "where"), REPORTS.values(), ids=REPORTS)
def test_rows_that_sum_up_others_are_skipped_with_a_note(read, parts, where):
    data = read(saved(*parts))
    assert data.ids == SHOPS.shop.tolist()
    assert any(note.startswith("Skipped, totals") and note.endswith(f"{where}.") for note in data.notes)


@pytest.mark.parametrize("place", [0, 20, 39])
@pytest.mark.parametrize("name", ["Total", "Mean", "Max"])
def test_a_name_alone_drops_no_row(read, name, place):
    data = read(saved(SHOPS.replace(f"s{place}", name)))
    assert len(data) == 40
    assert any(f"(--ignore-rows skips): row {place + 2}." in note for note in data.notes) == (name == "Total")


ORDINARY = {
    "answers": lambda rng, shape: rng.integers(1, 6, shape),
    "flags": lambda rng, shape: rng.integers(0, 2, shape),
    "counts": lambda rng, shape: rng.poisson(0.7, shape),
    "round prices": lambda rng, shape: 50 * rng.integers(1, 20, shape),
    "ranked sizes": lambda rng, shape: -np.sort(-rng.lognormal(8, 2, shape).round(), 0),
    "multiples": lambda rng, shape: np.outer(np.arange(1, shape[0] + 1), rng.normal(size=shape[1]).round(3)),
    "copies": lambda rng, shape: rng.normal(size=shape).round(3).repeat(2, 0),
}


@pytest.mark.parametrize("draw", ORDINARY.values(), ids=ORDINARY)
def test_rows_that_add_up_by_accident_are_kept(read, draw):
    for seed, shape in enumerate([(8, 1), (8, 3), (30, 2), (30, 6), (300, 3)]):
        table = pd.DataFrame(draw(np.random.default_rng(seed), shape)).add_prefix("v").rename("r{}".format)
        assert len(read(table.to_csv())) == len(table)


def test_options_settle_which_rows_are_data(read, refusal):
    content = saved(SHOPS, total("Total"))
    assert read(content, keep_rows=[42]).ids[-1] == "Total"
    data = read(content, ignore_rows=[2, 42])
    assert data.ids == SHOPS.shop[1:].tolist()
    assert "Skipped, as asked: rows 2, 42." in data.notes
    assert read(SHOPS.to_json(orient="records"), "a.json", ignore_rows=1).ids == data.ids
    assert "no row 43" in refusal(read, content, ignore_rows=[43])
    assert "in both" in refusal(read, content, ignore_rows=[5], keep_rows=[5])
    assert "by their numbers" in refusal(read, content, keep_rows="Total")


def test_an_earlier_fit_answers_for_a_total_too(read):
    later = read(saved(SHOPS, total("Total")), featurizer=read(saved(SHOPS)).featurizer)
    assert len(later) == 41
    assert "Kept, though totals or statistics of others: row 42." in later.notes
