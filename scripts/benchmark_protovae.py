"""Time ProtoVAE's training step beside a plain PyTorch one."""

from benchmarks.speed.protovae_step import main

if __name__ == "__main__":
    raise SystemExit(main())
