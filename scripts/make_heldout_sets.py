"""Write the labelled sets on which NPDV's defaults are checked but never tuned."""

from benchmarks.heldout import main

if __name__ == "__main__":
    raise SystemExit(main())
