"""Checkpoints of a tiny ResNet and a tiny DETR, and photographs for them."""

import numpy as np
from helpers import write_rows
from PIL import Image, ImageDraw
from safetensors.numpy import save_file

LABELS = ("N/A", "cup", "dog", "okapi")
_RESNET = {"model_type": "resnet", "hidden_act": "relu", "embedding_size": 6, "layer_type": "basic"}


def _backbone(rng, stages):
    shapes = {"embedder.embedder": (3, 7, 7)}
    for block in (f"encoder.stages.{stage}.layers.0" for stage in range(stages)):
        shapes |= {f"{block}.layer.0": (6, 3, 3), f"{block}.layer.1": (6, 3, 3)}
    shapes |= {f"encoder.stages.{n}.layers.0.shortcut": (6, 1, 1) for n in range(1, stages)}
    tensors = {}
    for name, shape in shapes.items():
        tensors[f"{name}.convolution.weight"] = rng.normal(0, 0.1, (6, *shape))
        for part in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"{name}.normalization.{part}"] = np.ones(6)
    return _RESNET | {"hidden_sizes": [6] * stages, "depths": [1] * stages}, tensors


def _saved(folder, config, tensors):
    folder.mkdir(parents=True)
    save_file({k: v.astype(np.float32) for k, v in tensors.items()}, folder / "model.safetensors")
    write_rows(folder / "config.json", [config])
    return folder


def write_resnet(folder, seed=0):
    return _saved(folder, *_backbone(np.random.default_rng(seed), 1))


def write_detr(folder, seed=0):
    """Its weights are random and large, so that its twelve queries find different boxes."""
    rng = np.random.default_rng(seed)
    described, backbone = _backbone(rng, 3)
    tensors = {f"model.backbone.conv_encoder.model.{k}": v for k, v in backbone.items()}
    linears = {f"bbox_predictor.layers.{n}": (size, 16) for n, size in enumerate((16, 16, 4))}
    linears |= {"class_labels_classifier": (5, 16), "model.input_projection": (16, 6, 1, 1)}
    norms = ["model.decoder.layernorm"]
    for stack, blocks in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        layer = f"model.{stack}.layers.0"
        linears |= {f"{layer}.fc1": (8, 16), f"{layer}.fc2": (16, 8)}
        linears |= {f"{layer}.{b}.{p}_proj": (16, 16) for b in blocks for p in (*"qkv", "out")}
        norms += [f"{layer}.{block}_layer_norm" for block in (*blocks, "final")]
    for name, shape in linears.items():
        tensors[f"{name}.weight"] = rng.normal(0, 0.4, shape)
        tensors[f"{name}.bias"] = rng.normal(0, 0.1, shape[0])
    for name in norms:
        tensors |= {f"{name}.weight": rng.uniform(0.8, 1.2, 16), f"{name}.bias": np.zeros(16)}
    tensors["model.query_position_embeddings.weight"] = rng.normal(0, 3, (12, 16))
    tensors["class_labels_classifier.bias"][[0, 4]] = -20
    tensors["bbox_predictor.layers.2.bias"][2:] = -1
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    config = {
        "model_type": "detr",
        "activation_function": "relu",
        "position_embedding_type": "sine",
        "backbone_config": described | {"out_features": ["stage3"]},
        "d_model": 16,
        "num_queries": 12,
        "id2label": dict(enumerate(LABELS)),
        **{f"{stack}_{key}": n for stack in ("encoder", "decoder") for key, n in sizes.items()},
    }
    return _saved(folder, config, tensors)


def photograph(seed, size=(120, 90)):
    """A few plain rectangles."""
    rng, image = np.random.default_rng(seed), Image.new("RGB", size, "white")
    for colour in rng.permutation(["red", "blue", "green", "black"]):
        corner = rng.uniform(0, 0.6, 2) * size
        ImageDraw.Draw(image).rectangle([*corner, *(corner + 0.4 * np.array(size))], str(colour))
    return image


def write_photographs(folder, count):
    folder.mkdir(parents=True)
    for number in range(count):
        photograph(number).save(folder / f"holiday {number}.png")
    return folder
