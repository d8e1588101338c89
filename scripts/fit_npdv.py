"""Map and cluster a corpus, a built-in data set or a file. The same as `npdv fit`."""

from pyro_models.cli.npdv import fit_main

if __name__ == "__main__":
    raise SystemExit(fit_main())
