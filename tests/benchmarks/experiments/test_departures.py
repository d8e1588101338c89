from benchmarks.experiments import departures
from pyro_models.metrics import ScoringProtocol


def test_the_forms_differ_in_their_departures_alone_and_each_gives_a_row(monkeypatch, capsys):
    printed, most, every = (departures.estimator(form, 1e-4, 1, 2).objective for form in departures.FORMS)
    assert printed == most.literal() == every.literal()
    assert [name for name, value in vars(most).items() if value != getattr(every, name)] == ["detach_kl"]

    monkeypatch.setattr(departures, "QUICK", ScoringProtocol("quick", 60, 20, 60, 20, 1, 60, False))
    assert departures.main(["--departures", "all", "--seeds", "3", "--steps", "2"]) == 0
    header, _, row = (line.split(" | ") for line in capsys.readouterr().out.splitlines())
    assert row[:3] == ["| `all`", "0.0006", "3"]
    assert len(row) == len(header)
