"""What the benchmark and the experiments are made of. Not part of the installed package."""
