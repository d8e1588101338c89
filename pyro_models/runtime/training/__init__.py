"""The training loop of both models, with its history, optimisers and interrupts."""
