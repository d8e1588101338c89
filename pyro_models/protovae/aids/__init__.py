"""Help with optimisation that is no part of the paper and suits every objective."""
