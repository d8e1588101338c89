"""Priors over the latents."""
