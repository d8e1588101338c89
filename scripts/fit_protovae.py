"""Train ProtoVAE on images: `python scripts/fit_protovae.py --dataset sprites-xy --preset cpu`."""

from pyro_models.cli.protovae import fit_main

if __name__ == "__main__":
    raise SystemExit(fit_main())
