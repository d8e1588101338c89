"""The experiments' command line. Each experiment is imported only when chosen, as most need torch."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.experiments.findings import Findings
from benchmarks.quality.results import DEFAULT_CACHE, ResultCache
from benchmarks.sets import read_folder, read_set
from pyro_models.cli.command import Parser, run, whole_number
from pyro_models.cli.output_folder import Output
from pyro_models.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(description="Run an experiment of the NPDV slides, and write results.md and figures.")
    parser.set_defaults(handler=_run_and_write)
    commands = parser.add_subparsers(required=True, metavar="EXPERIMENT")

    def add(name: str, experiment: Callable[[argparse.Namespace], Findings], about: str) -> Parser:
        command = commands.add_parser(name, help=about, description=about)
        command.set_defaults(experiment=experiment)
        _option(command, "--out", Path, Path("runs/experiments") / name, "DIR")
        return command

    mammoth = add("mammoth", _mammoth, "NPDV (MF) and four peers on a mammoth lifted to 100 dimensions")
    _option(mammoth, "--limit", whole_number(100), 10_000, "POINTS")

    newsgroups = add("newsgroups", _newsgroups, "NPDV, VSB-DVM, t-SNE and PaCMAP on 20 Newsgroups")
    source = newsgroups.add_mutually_exclusive_group()
    source.add_argument("--set", type=Path, metavar="FILE", help="an .npz set, in place of the corpus")
    source.add_argument("--limit", type=whole_number(100), metavar="POSTS", help="default: all")
    _option(newsgroups, "--trials", whole_number(1, 6), 6, "N", "settings that VSB-DVM may try; ")
    _option(newsgroups, "--epochs", whole_number(2), 20, "N", "epochs of each trial; ")
    for command in (mammoth, newsgroups):
        _option(command, "--seed", whole_number(0), 0, "N")
        _option(command, "--cache", Path, DEFAULT_CACHE, "DIR")

    brown = add("brown", _brown, "Brown's clusters, and some picked out by topic")
    brown.add_argument("folder", type=Path, help="the output folder of fit_npdv.py --corpus brown")
    brown.add_argument(
        "--topic",
        type=_topic,
        action="append",
        metavar="NAME=WORD,WORD",
        help="may be repeated (default: religion, science and social thought)",
    )

    iwmm = add("iwmm", _iwmm, "NN-iWMM and iWMM on generated shapes, Iris and Wine")
    iwmm.add_argument("--sets", nargs="+", metavar="NAME", help="default: all")
    iwmm.add_argument("--shapes", type=Path, metavar="FOLDER", help="use the paper's iwmm-*.npz from here")
    _option(iwmm, "--seeds", whole_number(0), [0, 1, 2], "N", nargs="+")
    return run(parser, argv)


def _option(
    parser: Parser,
    flag: str,
    parse: Callable[[str], object],
    default: object,
    metavar: str,
    about: str = "",
    nargs: str | None = None,
) -> None:
    help_text = f"{about}default: %(default)s"
    parser.add_argument(flag, type=parse, default=default, metavar=metavar, nargs=nargs, help=help_text)


def _topic(text: str) -> tuple[str, list[str]]:
    name, _, listed = text.partition("=")
    if not name or not (words := listed.replace(",", " ").split()):
        raise argparse.ArgumentTypeError(f"expected NAME=WORD,WORD: {text!r}")
    return name, words


def _run_and_write(args: argparse.Namespace) -> None:
    output = Output(
        args.out, "experiment_npdv.py", ("results.md",), ("results.md", rb"#+ [^\n]+\n\n.*\| ---")
    )
    output.check()
    findings = args.experiment(args)
    with output.staged() as folder:
        findings.write(folder)
    print(f"{findings.text}\n\nWrote {', '.join(['results.md', *findings.figures])} to {args.out}")


def _mammoth(args: argparse.Namespace) -> Findings:
    from benchmarks.experiments import mammoth
    from pyro_models.data.numeric_sets import load_mammoth

    return mammoth.run(load_mammoth(args.limit, args.seed).features, ResultCache(args.cache), args.seed)


def _newsgroups(args: argparse.Namespace) -> Findings:
    from benchmarks.experiments import newsgroups

    data = read_set(args.set) if args.set else newsgroups.posts(args.limit, args.seed)
    return newsgroups.run(data, ResultCache(args.cache), args.seed, args.trials, args.epochs)


def _brown(args: argparse.Namespace) -> Findings:
    from benchmarks.experiments import brown

    return brown.run(args.folder, dict(args.topic or brown.TOPICS))


def _iwmm(args: argparse.Namespace) -> Findings:
    from benchmarks.experiments import iwmm

    found = read_folder(args.shapes, list(iwmm.AUTHORS_SETS)) if args.shapes else iwmm.all_sets()
    sets = {data.name: data for data in found}
    if unknown := [name for name in args.sets or () if name not in sets]:
        raise InputError(f"no set {', '.join(unknown)}; the sets are {', '.join(sets)}")
    return iwmm.run([sets[name] for name in args.sets or sets], args.seeds)
