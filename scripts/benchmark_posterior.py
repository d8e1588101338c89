"""Check NPDV's posterior over clusterings: against Bayes' rule, against its prior, and between seeds."""

from benchmarks.posterior.command import main

if __name__ == "__main__":
    raise SystemExit(main())
