"""`npdv reference`: judge a small fit's guide against MCMC."""
