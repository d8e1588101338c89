"""The benchmarks and experiments that the scripts run. Not part of the installed package."""
