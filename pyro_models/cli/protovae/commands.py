"""What `protovae fit`, `score` and `choose` do."""

import argparse
import json
import time
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from pyro_models.cli.command import say
from pyro_models.cli.output_folder import Output, model_folder
from pyro_models.cli.protovae import FULL_SCORES_FROM, HOLD_OUT
from pyro_models.cli.protovae.choices import choose_images, choose_pairs, choose_stages
from pyro_models.data.images import ImageSet
from pyro_models.errors import InputError
from pyro_models.metrics.disentanglement import FULL, QUICK, ScoringProtocol
from pyro_models.protovae import Checkpoints, ProtoVAE, held_out
from pyro_models.protovae.evaluation import evaluate, quick_monitor, rank_without_labels
from pyro_models.protovae.factors.dials import MIN_IMAGES
from pyro_models.protovae.training.minibatches import fingerprint
from pyro_models.reports.protovae.figures import FIGURES, save_figures
from pyro_models.reports.protovae.page import write_report
from pyro_models.reports.spreadsheets import write_csv
from pyro_models.runtime.devices import resolve_device
from pyro_models.runtime.distributed import writes
from pyro_models.runtime.names import for_terminal, printable

PROTOCOLS = {"quick": QUICK, "full": FULL}


def fit(args: argparse.Namespace) -> None:
    started = time.monotonic()
    source = args.dataset or printable(args.input.absolute().stem)
    out = args.out or Path("runs", f"{source}-{args.method}-{args.preset}-seed{args.seed}")
    if args.input and out.resolve().is_relative_to(args.input.resolve()):
        raise InputError(f"{out} is in the input, so its figures would join the images; change --out")
    model, disco = choose_stages(args)
    device = resolve_device(args.device)
    if writes():
        _output(out).check(args.input)
    first, second = (
        Checkpoints(out / name, args.resume, args.checkpoint_seconds)
        for name in ("checkpoint", "checkpoint-disco")
    )
    first.check_free()
    second.check_free()
    if args.base:
        model = _load(args.base, args.device).set_params(random_state=args.seed, verbose=True)
    images = _read(args, model)
    seen, unseen = _split(args, images, first)
    if args.factors and len(seen) < MIN_IMAGES:
        raise InputError(
            f"--factors needs at least {MIN_IMAGES} images to train on, and there are {len(seen)}"
        )
    monitor = quick_monitor(images, args.score_every) if args.score_every else None

    say(f"Method {args.method}, preset {args.preset}, on {device}. Ctrl-C saves, and --resume continues.")
    try:
        if not args.base:
            model.fit(seen, pairs=choose_pairs(args, images), checkpoints=first, monitor=monitor)
        if disco:
            model.fit_disco(seen, disco, checkpoints=second)
        if not writes():
            return
        if args.factors:
            add_factors(model, seen)
        trained = time.monotonic()
        protocol = choose_protocol(args, model)
        if images.grid is not None:
            say(f"Scoring by the {protocol.name} protocol")
        results = {"dataset": source, "method": args.method, "preset": args.preset, "seed": args.seed}
        results |= _scores(model, seen, protocol) | {
            "images": len(images),
            "skipped": list(images.skipped),
            "device": str(device),
            "training_seconds": trained - started,
        }
        results |= held_out.held_out_scores(model, seen, unseen) if unseen else {}
        _write(out, model, images, results, seen, unseen)
    except KeyboardInterrupt:
        if first.exists() or second.exists():
            say(f"The checkpoint is in {out}. To continue, run the same command with --resume.")
        raise
    print(_summary(results))
    for problem in held_out.fit_problems(results):
        warnings.warn(problem, stacklevel=2)
    print(f"Wrote {for_terminal(out)} in {time.monotonic() - started:.0f} s")


def score(args: argparse.Namespace) -> None:
    model = _load(args.model, args.device)
    images = _read(args, model)
    if args.factors:
        model.fit_factors(images)
    print(json.dumps(_scores(model, images, PROTOCOLS[args.scores], args.seed), indent=1))


def choose(args: argparse.Namespace) -> None:
    if len({model_folder(folder).resolve() for folder in args.models}) < len(args.models):
        raise InputError("a folder is named twice, and a model always agrees with itself")
    models = [_load(folder, args.device) for folder in args.models]
    if any(model.networks_.disco for model in models):
        raise InputError("UDR needs each latent's KL, which DisCo's codes do not have")
    scores = rank_without_labels(models, _read(args, models[0]))
    order = (-scores).argsort(kind="stable")
    for place in order:
        say(f"UDR {scores[place]:.3f}  {printable(str(args.models[place]))}")
    print(args.models[order[0]])


def choose_protocol(args: argparse.Namespace, model: ProtoVAE) -> ScoringProtocol:
    return PROTOCOLS[args.scores or ("full" if model.max_steps >= FULL_SCORES_FROM else "quick")]


def add_factors(model: ProtoVAE, images: ImageSet) -> None:
    """A fit that has none is still written."""
    say("Finding the factors")
    try:
        model.fit_factors(images)
    except InputError as error:
        warnings.warn(str(error), stacklevel=2)


def _load(folder: Path, device: str) -> ProtoVAE:
    return ProtoVAE.load(model_folder(folder), device)


def _read(args: argparse.Namespace, model: ProtoVAE) -> ImageSet:
    images = choose_images(args, model.image_size)
    channels, height, width = images.shape
    kind = "grey" if channels == 1 else "colour"
    say(f"Data: {images.description}: {len(images):,} {kind} images of {width} x {height}")
    return images


def _split(
    args: argparse.Namespace, images: ImageSet, saved: Checkpoints
) -> tuple[ImageSet, held_out.Subset | None]:
    """Sets with known factors are scored on those. A run that began on all the images keeps them."""
    if images.grid is not None or args.base:
        if args.hold_out:
            raise InputError("--hold-out is for a first stage on images with no known factors")
        return images, None
    if args.hold_out is None and (saved.resumed_settings() or {}).get("data") == fingerprint(images):
        return images, None
    seen, unseen = held_out.split(images, HOLD_OUT if args.hold_out is None else args.hold_out)
    if unseen:
        say(f"Holding out {len(unseen):,} of them, to test the fit. They get codes too.")
    elif args.hold_out:
        raise InputError(f"--hold-out {args.hold_out:g} leaves under {held_out.FEWEST} images to test on")
    return seen, unseen


def _scores(model: ProtoVAE, images: ImageSet, protocol: ScoringProtocol, seed: int = 0) -> dict[str, Any]:
    disco = model.networks_.disco
    return evaluate(model, images, protocol, seed) | {
        "data": images.description,
        "generated": images.generated,
        "images": len(images),
        "skipped": list(images.skipped),
        "model_image_shape": model.networks_.sizes.image,
        "steps": model.settings_["max_steps"],
        "settings": model.settings_ | ({"disco": asdict(disco.settings)} if disco else {}),
    }


def _output(out: Path) -> Output:
    names = (*FIGURES, "codes.csv", "report.html", "metrics.json", "model/model.json")
    return Output(out, "protovae fit", names, ("metrics.json", rb'.*"preset":.*"reconstruction_loss":'))


def _write(
    out: Path,
    model: ProtoVAE,
    images: ImageSet,
    results: dict[str, Any],
    seen: ImageSet,
    unseen: ImageSet | None,
) -> None:
    with _output(out).staged() as stage:
        model.save(stage / "model")
        subject = images.description if images.grid else results["dataset"]
        save_figures(model, seen, stage, f"{results['method']} on {subject}", unseen)
        write_report(stage / "report.html", model, seen, results, unseen)
        if images.grid is None:
            _write_codes(stage / "codes.csv", model, images)
        (stage / "metrics.json").write_text(json.dumps(results, indent=1) + "\n")


def _write_codes(path: Path, model: ProtoVAE, images: ImageSet) -> None:
    codes = pd.DataFrame(model.transform(images)).add_prefix("z")
    if model.networks_.dials:
        codes = codes.join(pd.DataFrame(model.factors(images)).add_prefix("f"))
    if images.names:
        # "./" names the same file, and keeps a spreadsheet from reading "=a.png" as a formula.
        codes.index = [name if name[0].isalnum() else f"./{name}" for name in images.names]
    write_csv(codes.rename_axis("id").reset_index(), path)


def _summary(results: dict[str, Any]) -> str:
    lines = [
        f"Reconstruction: {results['reconstruction_loss']:.1f} nats an image, mean squared error "
        f"{results['reconstruction_mse']:.5f}; {results['active_latents']} of {len(results['latent_kl'])} "
        "latents in use"
    ]
    if "held_out_mse" in results:
        errors = (
            f"{results['held_out_mse']:.5f}, where PCA of the same size has {results['held_out_pca_mse']:.5f}"
        )
        lines.append(f"On {len(results['held_out']):,} held-out images: mean squared error {errors}")
    if "factors" in results:
        lines.append(f"Factors found: {results['factors']}, of which {results['rings']} go round a ring")
    if "mig" in results:
        quick = " (quick)" if results["protocol"] == "quick" else ""
        names = {"factor_vae": "FactorVAE score", "beta_vae": "BetaVAE score", "dci": f"DCI{quick}"}
        names |= {"mig": "MIG", "sap": "SAP"}
        lines.append(", ".join(f"{label} {results[key]:.2f}" for key, label in names.items()))
    if latents := results.get("of_latents"):
        lines.append(
            f"Those are of the factors. The latents have DCI {latents['dci']:.2f}, MIG {latents['mig']:.2f}"
        )
    if results["skipped"]:
        lines.append(f"Unreadable files skipped: {len(results['skipped'])}; metrics.json lists them")
    return "\n".join(lines)
