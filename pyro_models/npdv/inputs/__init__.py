"""From the user's rows to the features and first latents of a fit."""
