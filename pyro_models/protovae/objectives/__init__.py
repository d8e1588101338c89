"""What each method adds to the ELBO: ProtoVAE's terms and those of its baselines."""
