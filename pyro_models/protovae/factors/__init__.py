"""One number for each factor, read from a trained VAE's latents without labels."""
