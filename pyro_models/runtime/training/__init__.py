"""What a training run of either model is made of."""
