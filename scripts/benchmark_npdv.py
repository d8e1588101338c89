"""Compare NPDV with its peers on a folder of labelled sets."""

from benchmarks.quality.command import main

if __name__ == "__main__":
    raise SystemExit(main())
