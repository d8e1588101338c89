"""Time NPDV beside its peers, on MNIST or on generated rows."""

from benchmarks.speed.command import main

if __name__ == "__main__":
    raise SystemExit(main())
