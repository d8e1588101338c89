"""Compare ProtoVAE's equations as printed with the departures from them."""

from benchmarks.experiments.departures import main

if __name__ == "__main__":
    raise SystemExit(main())
