"""Training ProtoVAE: optimisers, minibatches, checkpoints and the options for a GPU."""
