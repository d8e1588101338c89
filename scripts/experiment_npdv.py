"""Run one of the experiments of the NPDV slides: mammoth, newsgroups, brown or iwmm."""

from benchmarks.experiments.command import main

if __name__ == "__main__":
    raise SystemExit(main())
