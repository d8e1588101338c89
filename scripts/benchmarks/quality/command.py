"""The benchmark's command line: choose methods, sets and seeds, run what is not cached, print the tables."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from benchmarks.markdown import number
from benchmarks.methods import npdv_variants
from benchmarks.methods.base import Method, OnMap
from benchmarks.methods.npdv_method import NPDVMethod
from benchmarks.methods.peers import PEERS
from benchmarks.quality.best_peers import gap_table
from benchmarks.quality.results import DEFAULT_CACHE, Result, ResultCache
from benchmarks.quality.summary import Summary, over_seeds, score_tables
from benchmarks.sets import LabelledSet, read_folder
from benchmarks.source_checksum import source_checksum
from pyro_models.cli.command import Parser, run, whole_number
from pyro_models.cli.output_folder import check_writable


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(
        description="Compare NPDV with its peers. Markdown tables go to standard output. Each result is "
        "cached by the data, the seed and the method's code. k-NN is the leave-one-out accuracy of the vote "
        "of the k nearest points in the map. Triplet accuracy is the share of random triplets whose order of "
        "distances the map keeps. Agreement is the mean ARI between the clusters of two seeds. Error recall "
        "is the share, of the points that disagree with their cluster's majority label, that are in the "
        "least confident fifth; chance is 0.2."
    )
    parser.add_argument(
        "folder",
        type=Path,
        help="a folder of .npz sets with the keys X and y. Rows labelled -1 are fitted but not scored",
    )
    names = ["peers", "variants", *all_methods()]
    parser.add_argument(
        "--methods",
        nargs="+",
        choices=names,
        default=["peers", "npdv"],
        metavar="M",
        help=f"any of: {', '.join(names)} (default: peers npdv). Peers have their libraries' defaults, "
        "except as follows. pca: on 50 principal components. leiden: 15 cosine neighbours on those. "
        "umap-*-hdbscan: clusters of at least 1%% of the map's points, with noise as one cluster. "
        "dp-mixture: scikit-learn's, with 40 full components on 20 principal components. hdbscan: on the "
        "rows, with clusters of at least 1%% and at least 10. bertopic: UMAP to five dimensions (cosine, 15 "
        "neighbours, min_dist=0), then HDBSCAN with clusters of at least 10. In hdbscan, evoc and bertopic a "
        "noise point joins the cluster of its nearest clustered point",
    )
    parser.add_argument("--sets", nargs="+", metavar="NAME", help="file names without .npz (default: all)")
    parser.add_argument(
        "--seeds", nargs="+", type=whole_number(0), default=[0, 1, 2], metavar="N", help="default: 0 1 2"
    )
    parser.add_argument(
        "--cache", type=Path, default=DEFAULT_CACHE, metavar="DIR", help="default: %(default)s"
    )
    parser.add_argument(
        "--cached-only", choices=["peers", "all"], help="do not run these methods: show what the cache has"
    )
    parser.set_defaults(handler=benchmark)
    return run(parser, argv)


def all_methods() -> dict[str, Method | OnMap]:
    source = source_checksum([npdv_variants.__file__])
    variants = {name: NPDVMethod(name, build, source) for name, build in npdv_variants.VARIANTS.items()}
    return {**PEERS, "npdv": NPDVMethod(), **variants}


def benchmark(args: argparse.Namespace) -> None:
    groups = {"peers": list(PEERS), "variants": list(npdv_variants.VARIANTS)}
    known = all_methods()
    methods = {name: known[name] for word in args.methods for name in groups.get(word, [word])}
    sets, seeds = read_folder(args.folder, args.sets), list(dict.fromkeys(args.seeds))
    check_writable(args.cache)
    cache = ResultCache(args.cache)
    for method in methods.values():
        cache.get(method, sets[0], seeds[0])  # A peer that is not installed fails here, before any fit.

    results: dict[tuple[str, str], list[Result]] = {(m, data.name): [] for m in methods for data in sets}
    for seed, data, (name, method) in product(seeds, sets, methods.items()):
        result = cache.get(method, data, seed)
        if not result and not (args.cached_only == "all" or (args.cached_only and name in PEERS)):
            result = cache.run(method, data, seed)
            print(f"{data.name}, {name}, seed {seed}: {_progress(result)}", file=sys.stderr, flush=True)
        if result:
            results[name, data.name].append(result)
    print(report(results, sets, seeds))


def report(
    results: Mapping[tuple[str, str], Sequence[Result]], sets: Sequence[LabelledSet], seeds: Sequence[int]
) -> str:
    scored = {data.name: data.scored for data in sets}
    summary = Summary({cell: over_seeds(runs, scored[cell[1]]) for cell, runs in results.items()})
    parts = [f"Means over seeds {', '.join(map(str, seeds))}. Labels serve for scoring only."]
    if short := dict.fromkeys(method for (method, _), runs in results.items() if len(runs) < len(seeds)):
        parts.append(f"**Incomplete:** some sets or seeds have not been run for {', '.join(short)}.")
    parts += score_tables(summary)
    ours = [method for method in summary.methods if method not in PEERS]
    if 0 < len(ours) < len(summary.methods):
        parts += [gap_table(summary, ours, score) for score in ("knn10", "ari")]
    return "\n\n".join(parts)


def _progress(result: Result) -> str:
    shown = [key for key in ("knn10", "triplets", "ari", "clusters") if key in result.scores]
    scores = (f"{key} {number(result.scores[key], '.3g')}" for key in shown)
    return ", ".join([*scores, f"{result.cpu_seconds:.1f} s CPU", f"{result.wall_seconds:.1f} s wall"])
