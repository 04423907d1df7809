"""A small model with the tensors of VLP's released checkpoint, written from its description.

Saves `model.30.bin`, and its inputs and outputs in both attention modes. Argument: a folder.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

WORDS, WIDTH, HEADS, HIDDEN, LAYERS, FEATURES, CLASSES = 20, 16, 2, 24, 2, 3, 4
CLS, SEP = 2, 3


def group(**modules):
    return nn.ModuleDict(modules)


def normed(inputs):
    return group(dense=nn.Linear(inputs, WIDTH), LayerNorm=nn.LayerNorm(WIDTH, eps=1e-5))


def layer():
    projections = group(**{name: nn.Linear(WIDTH, WIDTH) for name in ("query", "key", "value")})
    attention = nn.ModuleDict({"self": projections, "output": normed(WIDTH)})
    return group(
        attention=attention,
        intermediate=group(dense=nn.Linear(WIDTH, HIDDEN)),
        output=normed(HIDDEN),
    )


def run_layer(block, x, visible):
    q, k, v = (
        project(x).view(-1, HEADS, WIDTH // HEADS).transpose(0, 1)
        for project in block.attention["self"].values()
    )
    mixed = functional.scaled_dot_product_attention(q, k, v, (visible.float() - 1) * 10000)
    x = block.attention.output.LayerNorm(
        x + block.attention.output.dense(mixed.transpose(0, 1).flatten(1))
    )
    return block.output.LayerNorm(
        x + block.output.dense(functional.gelu(block.intermediate.dense(x)))
    )


torch.manual_seed(0)
torch.set_grad_enabled(False)
tables = {"word": WORDS, "position": 512, "token_type": 6}
embeddings = group(
    LayerNorm=nn.LayerNorm(WIDTH, eps=1e-5),
    **{f"{name}_embeddings": nn.Embedding(rows, WIDTH) for name, rows in tables.items()},
)
head = group(transform=normed(WIDTH), decoder=nn.Linear(WIDTH, WORDS, bias=False))
head.bias, head.decoder.weight = nn.Parameter(torch.zeros(WORDS)), embeddings.word_embeddings.weight
model = group(
    bert=group(
        embeddings=embeddings,
        encoder=group(layer=nn.ModuleList(layer() for _ in range(LAYERS))),
        pooler=group(dense=nn.Linear(WIDTH, WIDTH)),
    ),
    vis_embed=nn.Sequential(
        nn.Linear(FEATURES, FEATURES), nn.ReLU(), nn.Linear(FEATURES, WIDTH), nn.ReLU()
    ),
    vis_pe_embed=nn.Sequential(nn.Linear(6 + 1 + CLASSES, WIDTH), nn.ReLU()),
    cls=group(predictions=head),
)
for name, parameter in model.named_parameters():
    # Small embeddings make the norm's epsilon matter.
    parameter.normal_(
        float(name.endswith("LayerNorm.weight")), 0.02 if "_embeddings" in name else 0.3
    )

pixels = torch.tensor([[10.0, 20, 200, 150], [300, 40, 500, 400], [0, 0, 90, 90]])
features, scores = (
    torch.rand(3, FEATURES),
    torch.rand(3, 1 + CLASSES).softmax(1),
)  # Background first.
corners = pixels / (torch.tensor([pixels[:, 2].max(), pixels[:, 3].max()] * 2) + 1e-5)
area = (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])
confidences = torch.rand(3)


def embedded(confidences):
    six = torch.column_stack([corners, area, confidences])
    geometry = torch.cat(
        [functional.layer_norm(six, [6]), functional.layer_norm(scores, [1 + CLASSES])], 1
    )
    return model.vis_embed(features) + model.vis_pe_embed(geometry)


regions = embedded(scores[:, 1:].amax(1))


def states(text, types, source):
    """Of [CLS], the regions, [SEP] and `text`. From `source` on, a position sees only its past."""
    words = embeddings.word_embeddings(torch.tensor([CLS, SEP, *text]))
    words += embeddings.position_embeddings(torch.tensor([0, *range(101, 102 + len(text))]))
    x = torch.cat([words[:1], regions, words[1:]]) + embeddings.token_type_embeddings(
        torch.tensor(types)
    )
    x, order = embeddings.LayerNorm(x), torch.arange(len(x))
    for block in model.bert.encoder.layer:
        x = run_layer(block, x, (order < source) | (order <= order[:, None]))
    return x


both_ways = states([7, 8, 9, SEP], [0] * 5 + [1] * 4, source=9)
generating = states([SEP, 11, 12, 4], [4] * 5 + [1] + [5] * 3, source=6)[6:]
logits = (
    head.decoder(head.transform.LayerNorm(functional.gelu(head.transform.dense(generating))))
    + head.bias
)

folder = Path(sys.argv[1])
torch.save(model.state_dict(), folder / "model.30.bin", _use_new_zipfile_serialization=False)
np.savez(
    folder / "reference.npz",
    pixels=pixels,
    features=features,
    scores=scores,
    confidences=confidences,
    regions_with_confidences=embedded(confidences),
    states=both_ways,
    logits=logits,
)
