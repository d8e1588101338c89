"""Measure NPDV on rows that it was not fitted to: placement, imputation and interval coverage."""

from benchmarks.new_rows import main

if __name__ == "__main__":
    raise SystemExit(main())
