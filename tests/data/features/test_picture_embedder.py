"""Tiny vision models with random weights, so that nothing is downloaded."""

import importlib.util
import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from pyro_models.data import PictureEmbedder
from pyro_models.data.features import picture_embedder
from pyro_models.data.features.embedder import _outside_the_checkout
from pyro_models.errors import InputError

PIXELS = np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype=np.uint8)
PICTURES = [Image.fromarray(pixels) for pixels in PIXELS]


@pytest.fixture
def classifier(tmp_path):
    """As ViT's published classifiers, it is saved without the pooling layer."""
    if importlib.util.find_spec("transformers") is None:
        pytest.skip("needs the vision extra")
    with _outside_the_checkout():
        from transformers import ViTConfig, ViTForImageClassification
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = ViTForImageClassification(ViTConfig(image_size=8, patch_size=4, initializer_range=1.0, **sizes))
    model.save_pretrained(tmp_path)
    prepare = {"image_processor_type": "ViTImageProcessor", "size": {"height": 8, "width": 8}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(prepare))
    return model.eval()


def test_the_vectors_are_what_the_classifier_reads_and_other_weights_are_noticed(classifier, tmp_path):
    embedder = PictureEmbedder.load(str(tmp_path))
    with torch.no_grad():
        tokens = classifier.vit(torch.tensor(PIXELS).permute(0, 3, 1, 2) / 127.5 - 1).last_hidden_state[:, 0]
    np.testing.assert_allclose(embedder.transform(PICTURES), tokens / tokens.norm(dim=1)[:, None], atol=1e-4)
    type(classifier)(classifier.config).save_pretrained(tmp_path)
    picture_embedder._network.cache_clear()
    with pytest.raises(InputError, match="other vectors"):
        PictureEmbedder.from_state(*embedder.state()).transform(PICTURES)


@pytest.mark.usefixtures("classifier")
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("pickle", "model.safetensors"),
        ("code", "custom code"),
        ("part", "weights lack"),
        ("text", "for pictures"),
    ],
)
def test_a_model_that_cannot_be_trusted_is_refused(tmp_path, fault, cause):
    weights = load_file(path := tmp_path / "model.safetensors")
    if fault == "pickle":
        torch.save(weights, tmp_path / "pytorch_model.bin")
        path.unlink()
    elif fault == "code":
        (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
        own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
        (tmp_path / "config.json").write_text(json.dumps(own))
    elif fault == "part":
        save_file({key: value.clone() for key, value in weights.items() if "cls_token" not in key}, path)
    else:
        (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(InputError, match=rf"\(.*{cause}"):
        PictureEmbedder.load(str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_the_missing_package_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install 'transformers"):
        PictureEmbedder.load("any")
