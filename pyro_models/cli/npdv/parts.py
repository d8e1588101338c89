"""From a part's name on the command line to the object."""

import ast
import importlib
import importlib.util
import inspect
import re
import sys
import traceback
from pathlib import Path
from typing import Any

from pyro_models.errors import InputError

NAMES = {
    "prior": {
        "dp": "pyro_models.priors:DirichletProcess",
        "dp-inferred": "pyro_models.priors:InferredDirichletProcess",
        "pitman-yor": "pyro_models.priors:PitmanYor",
        "finite": "pyro_models.priors:FiniteMixture",
        "mfm": "pyro_models.priors:MixtureOfFiniteMixtures",
        "hdp": "pyro_models.priors:HierarchicalDirichletProcess",
        "normal": "pyro_models.priors:StandardNormal",
    },
    "guide": {
        "gaussian": "pyro_models.guides:GaussianGuide",
        "low-rank": "pyro_models.guides:LowRankGuide",
        "full": "pyro_models.guides:FullCovarianceGuide",
        "encoder": "pyro_models.guides:EncoderGuide",
        "point": "pyro_models.guides:PointGuide",
        "smooth": "pyro_models.guides:SmoothGuide",
        "flow": "pyro_models.guides:FlowGuide",
        "auto-normal": "pyro.infer.autoguide:AutoNormal",
        "auto-delta": "pyro.infer.autoguide:AutoDelta",
        "auto-diagonal": "pyro.infer.autoguide:AutoDiagonalNormal",
        "auto-low-rank": "pyro.infer.autoguide:AutoLowRankMultivariateNormal",
        "auto-multivariate": "pyro.infer.autoguide:AutoMultivariateNormal",
        "auto-iaf": "pyro.infer.autoguide:AutoIAFNormal",
    },
    "kernel": {
        "nngp": "pyro_models.kernels:NNGPReLUKernel",
        "rbf": "gpytorch.kernels:RBFKernel",
        "matern": "gpytorch.kernels:MaternKernel",
        "rq": "gpytorch.kernels:RQKernel",
        "linear": "gpytorch.kernels:LinearKernel",
    },
    "likelihood": {
        "gaussian": "pyro_models.likelihoods:GaussianLikelihood",
        "bernoulli": "pyro_models.likelihoods:BernoulliLikelihood",
        "poisson": "pyro_models.likelihoods:PoissonLikelihood",
        "negative-binomial": "pyro_models.likelihoods:NegativeBinomialLikelihood",
    },
    "visualization": {
        "tsne": "pyro_models.visualization:TSNE",
        "umap": "pyro_models.visualization:UMAP",
        "mf": "pyro_models.visualization:MatrixFactorization",
        "none": "pyro_models.visualization:NoVisualization",
    },
}
"""The first of each is the default."""
FAMILIES = {"normal-wishart": "pyro_models.priors:NormalWishart", "student-t": "pyro_models.priors:StudentT"}
"""Of a mixture's components, which are an argument of the prior."""
PRESETS = ("literal", "nn-iwmm", "iwmm")


def build_part(role: str, text: str, **more: Any) -> Any:
    """`text` is NAME or FILE.py:CLASS, either with optional arguments: dp(concentration=2)."""
    from pyro_models.guides import PyroAutoguide
    from pyro_models.guides.autoguide_classes import is_autoguide
    from pyro_models.kernels import ARD
    from pyro_models.npdv.program import CONTRACTS
    from pyro_models.priors import Components

    kind, options = find_part(role, text)
    if role == "guide" and is_autoguide(kind):
        return PyroAutoguide(kind, **options, **more)
    if (base := (CONTRACTS | {"components": Components})[role]) not in kind.__mro__:
        raise InputError(f"--{role} {text}: {kind.__name__} must derive from {base.__name__}")
    try:
        if role == "kernel":
            _check_keywords(kind, options)
            kernel = ARD(kind, **options)
            kernel(1)
            return kernel
        return kind(**options, **more)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"--{role} {text}: {error}") from None


def build_priors(texts: list[str], family: str | None) -> dict[str, Any]:
    """Each mixture among them gets components of `family`, and there must be one to get them."""
    from pyro_models.priors import MixturePrior

    priors = {text: build_part("prior", text) for text in texts}
    if family is None:
        return priors
    if not (mixtures := [text for text, prior in priors.items() if isinstance(prior, MixturePrior)]):
        raise InputError(f"--components needs a mixture as the prior, not {', '.join(priors)}")
    return priors | {
        text: build_part("prior", text, components=build_part("components", family)) for text in mixtures
    }


def find_part(role: str, text: str) -> tuple[Any, dict[str, Any]]:
    name, options = _split(role, text)
    if name in (names := (NAMES | {"components": FAMILIES})[role]):
        module, _, attribute = names[name].partition(":")
        return getattr(importlib.import_module(module), attribute), options
    file, _, attribute = name.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"--{role} must be one of {', '.join(names)}, or FILE.py:CLASS; not {name!r}")
    if not isinstance(kind := getattr(_run_file(role, Path(file)), attribute, None), type):
        raise InputError(f"--{role}: {file} defines no class {attribute}")
    return kind, options


def _check_keywords(kernel: Any, options: dict[str, Any]) -> None:
    """GPyTorch's kernels accept any keyword, and ignore those that they do not know."""
    constructors = [inspect.getfullargspec(base.__init__) for base in kernel.__mro__]
    known = {name for constructor in constructors for name in constructor.args + constructor.kwonlyargs}
    if unknown := sorted(options.keys() - known):
        raise TypeError(f"{kernel.__name__} has no option {', '.join(unknown)}")


def _split(role: str, text: str) -> tuple[str, dict[str, Any]]:
    if not (call := re.fullmatch(r"(.*[\w-])(\([^/]*\))", text.strip())):
        return text.strip(), {}
    try:
        node = ast.parse(f"part{call[2]}", mode="eval").body
        if isinstance(node, ast.Call) and not node.args:
            return call[1], {str(option.arg): ast.literal_eval(option.value) for option in node.keywords}
    except (SyntaxError, ValueError):
        pass
    raise InputError(
        f"--{role} {text}: write options by name and with plain values, as in dp(concentration=2)"
    )


def _run_file(role: str, path: Path) -> Any:
    """The user has named this file as code, so it runs; once, however many parts it holds.

    Like a script, it can import the modules beside it. They come last, so they hide no installed package.
    """
    name = f"npdv_parts_{path.stem}"
    if name in sys.modules and sys.modules[name].__file__ == str(path.resolve()):
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"--{role}: there is no file {path}")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[name]
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == spec.origin]
        place = f" at line {lines[-1]}" if lines else ""
        raise InputError(f"--{role}: {path} failed to load{place}: {type(error).__name__}: {error}") from None
    return module
