"""The encoder, the decoder, the pair network and the discriminator."""
