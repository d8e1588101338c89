"""An MCMC reference for small fits, against which a guide can be judged."""
