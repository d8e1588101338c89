"""What the rows' groups and known labels add to the posterior over clusters."""
