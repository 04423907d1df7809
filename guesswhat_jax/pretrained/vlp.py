"""VLP's released checkpoint, `model.30.bin`, as the starting point of the encoder and generator."""

from collections.abc import Callable
from pathlib import Path

from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.config import ModelConfig
from guesswhat_jax.models.vlp.layout import Segment
from guesswhat_jax.pretrained import hub
from guesswhat_jax.pretrained.bert import convert_encoder

_SEGMENT_TYPES = 6
# VLP trains types 0 and 1 bidirectionally, and 4 and 5 as a sequence-to-sequence model.
_SEGMENT_ROWS = {
    Segment.REGION: 0,
    Segment.QUESTION: 1,
    Segment.ANSWER: 1,
    Segment.GENERATED: 5,
    Segment.REGION_WHEN_GENERATING: 4,
}
_REGION_PARTS = {
    "encoder.regions.content.hidden": "vis_embed.0",
    "encoder.regions.content.output": "vis_embed.2",
    "encoder.regions.geometry": "vis_pe_embed.0",
}


def load_vlp(path: Path, config: ModelConfig, pieces: Callable[[str], list[int]]) -> hub.Loaded:
    """Returns the checkpoint's weights as parameters of the encoder and the generator.

    `pieces` tokenises a word. A file without VLP's six segment types, or with more layers than
    `config`, is refused.
    """
    tensors = hub.read_tensor_file(path, "module.", "bert.")
    types = len(tensors["embeddings.token_type_embeddings.weight"])
    if types != _SEGMENT_TYPES:
        raise UsageError(f"{path} has {types} segment types, where VLP has {_SEGMENT_TYPES}")
    if f"encoder.layer.{config.layers}.output.dense.weight" in tensors:
        raise UsageError(f"{path} has more layers than this run's {config.layers}")
    rows = [_SEGMENT_ROWS[segment] for segment in Segment]
    return tensors.loaded(convert_encoder(tensors, config, pieces, rows, _REGION_PARTS))
