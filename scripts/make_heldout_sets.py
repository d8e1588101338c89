"""Write the labelled sets beyond the suite on which NPDV's defaults are checked."""

from benchmarks.heldout import main

if __name__ == "__main__":
    raise SystemExit(main())
