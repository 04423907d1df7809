"""The one sequence layout, built on the device and shared by training and play.

    [CLS] regions [SEP] question answer ... [SEP] | question tokens | [MASK] queries | padding
    '---------------- source -------------------'   '----------- target -----------'

That is the paper's, in which the source is bidirectional, so each question needs a pass of its own.
With `history="causal"` one pass serves a whole dialogue, and each slot predicts the next:

    [CLS] detections | [SEP] question answer question answer ... | [SEP] candidates | padding
    '--- source ---'   '-- tokens, which see only their past --'   '--- see all ---'

Each part starts as a fixed-size block with gaps. The real slots are then packed to the front, so a
batch costs what its longest example needs, and its length is the only static number.
"""

import enum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from guesswhat_jax.models.batches import DialogueBatch, candidates_in
from guesswhat_jax.models.config import ABSENT, ModelConfig
from guesswhat_jax.models.layers import take_rows
from guesswhat_jax.models.packing import pack, paired

TEXT_OFFSET = 102  # VLP was pretrained with 100 regions between [CLS] and the first [SEP].
POSITIONS = 512


class Segment(enum.IntEnum):
    """The rows of the segment embedding, which tell the parts of a sequence apart."""

    REGION = 0
    QUESTION = 1
    ANSWER = 2
    GENERATED = 3
    REGION_WHEN_GENERATING = 4  # Only VLP's checkpoint has this one.


class Role(enum.IntEnum):
    """The kind of a slot, which decides what it attends to and what attends to it."""

    PADDING = 0
    SOURCE = 1
    TOKEN = 2
    QUERY = 3
    CANDIDATE = 4


class Slots(NamedTuple):
    """The contents of each position in a sequence. Every field is int32 [B, T]."""

    role: jax.Array
    token: jax.Array
    segment: jax.Array
    position: jax.Array
    turn: jax.Array
    answer: jax.Array  # The answer that this slot's turn got, or ABSENT.
    region: jax.Array  # The region that this slot holds, or ABSENT.
    example: jax.Array  # 1 for the second example of a row that two share, and else 0.


class Sequence(NamedTuple):
    """A packed sequence, and the slots that its regions, target tokens and queries went to.

    Those that are absent point at [CLS].
    """

    slots: Slots
    region_slots: jax.Array  # [B, R]
    token_slots: jax.Array  # [B, L]
    query_slots: jax.Array  # [B, L]


def sequence_length(
    regions: np.ndarray, history_tokens: np.ndarray | int, target_slots: np.ndarray | int = 0
) -> np.ndarray:
    """Returns the slots that each example needs, including [CLS] and the two [SEP].

    The host computes this to pick a batch's length.
    """
    return regions + history_tokens + target_slots + 3


def history_tokens(questions: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Returns the number of tokens in questions [..., N, L] and their answers [..., N]."""
    return (questions != ABSENT).sum((-2, -1)) + (answers != ABSENT).sum(-1)


def lay_out(
    config: ModelConfig,
    present: jax.Array,  # [B, R] bool
    questions: jax.Array,  # [B, N, L]
    answers: jax.Array,  # [B, N]
    length: int,
    target: jax.Array | None = None,  # [B, L] tokens of the question being generated
    queried: jax.Array | None = None,  # [B, L] bool: the steps that get a [MASK] query
    generating: bool = False,
) -> Sequence:
    """Returns the regions, the dialogue and any question being written, packed to `length`.

    Slots beyond `length` are lost, so it must be at least what `sequence_length` gives.
    """
    ids = config.tokens
    batch, regions = present.shape
    always = jnp.ones((batch, 1), bool)
    nothing = jnp.zeros((batch, 0), jnp.int32)
    target = nothing if target is None else target
    queried = nothing.astype(bool) if queried is None else queried
    turn, start = next_question(config, questions, answers)
    image = Segment.REGION_WHEN_GENERATING if generating and config.vlp_layout else Segment.REGION

    blocks = [
        _block(always, token=ids.cls, segment=image),
        _block(present, segment=image, region=jnp.arange(regions)),
        _block(always, token=ids.sep, segment=image, position=TEXT_OFFSET - 1),
        _history(config, questions, answers),
        _block(always, token=ids.sep, segment=Segment.QUESTION, position=start - 1, turn=turn),
        target_slots(
            target != ABSENT, Role.TOKEN, target, turn, start + jnp.arange(target.shape[1])
        ),
        target_slots(queried, Role.QUERY, ids.mask, turn, start + jnp.arange(queried.shape[1])),
    ]
    slots, destination = _pack(join(blocks), length)
    boundaries = np.cumsum([block.role.shape[1] for block in blocks])[:-1]
    _, region_slots, _, _, _, token_slots, query_slots = jnp.split(destination, boundaries, axis=1)
    return Sequence(slots, region_slots, token_slots, query_slots)


def lay_out_causally(config: ModelConfig, batch: DialogueBatch, length: int) -> Sequence:
    """Returns the regions, the dialogue and any candidates, packed to `length`.

    Its `token_slots` are those of the first [SEP] and then of each turn's L + 1 places. Its
    `query_slots` are those of the last [SEP] and then of the candidates.
    """
    ids, present = config.tokens, batch["present"]
    always, regions = jnp.ones((len(present), 1), bool), present.shape[1]
    history = _history(config, batch["questions"], batch["answers"])
    blocks = [
        _block(always, token=ids.cls),
        _block(present, region=jnp.arange(regions)),
        _block(always, Role.TOKEN, ids.sep, position=TEXT_OFFSET - 1),
        history._replace(role=jnp.where(history.role == Role.SOURCE, Role.TOKEN, Role.PADDING)),
    ]
    if candidates := candidates_in(batch):
        places = regions + jnp.arange(candidates["present"].shape[1])
        blocks += [  # Nothing is generated here, so that segment can set them apart.
            _block(always, Role.CANDIDATE, ids.sep, Segment.GENERATED),
            _block(candidates["present"], Role.CANDIDATE, segment=Segment.GENERATED, region=places),
        ]
    slots, destination = _pack(join(blocks), length)
    boundaries = np.cumsum([1, regions, 1 + history.role.shape[1]])
    return Sequence(slots, *jnp.split(destination, boundaries, axis=1)[1:])


def in_pairs(slots: Slots, read: jax.Array, regions: int, length: int) -> tuple[Slots, jax.Array]:
    """Returns each two examples in one row of `length`, and where `read` went, as [B / 2, 2 K].

    The second example's `regions` are numbered after the first's.
    """
    second = jnp.broadcast_to(jnp.arange(len(read))[:, None] % 2, slots.role.shape)
    region = jnp.where(slots.region == ABSENT, ABSENT, slots.region + regions * second)
    joined = jax.tree.map(paired, slots._replace(region=region, example=second))
    packed, destination = _pack(joined, length)
    return packed, paired(take_rows(destination.reshape(second.shape), read))


def is_unanswered(slots: Slots) -> jax.Array:
    """Returns which slots are words of a causal history, and so may not know their answer."""
    return (slots.role == Role.TOKEN) & (slots.segment == Segment.QUESTION)


def lay_out_question(
    config: ModelConfig, present: jax.Array, question: jax.Array, length: int
) -> Sequence:
    """Returns the sequence of the regions and one question [B, L] that has no answer yet."""
    return lay_out(config, present, question[:, None], jnp.full((len(question), 1), ABSENT), length)


def segment_count(config: ModelConfig) -> int:
    """Returns the rows of the segment embedding, of which VLP's layout has one more."""
    return len(Segment) if config.vlp_layout else len(Segment) - 1


def next_question(
    config: ModelConfig, questions: jax.Array, answers: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns the turn [B, 1] and first position [B, 1] of the question after a history."""
    turn = (answers != ABSENT).sum(1, keepdims=True)
    if config.turn_embeddings:
        return turn, jnp.full_like(turn, TEXT_OFFSET + 1)
    return turn, TEXT_OFFSET + 1 + turn + (questions != ABSENT).sum((1, 2))[:, None]


def target_slots(
    real: jax.Array, role: Role, token: ArrayLike, turn: jax.Array, position: jax.Array
) -> Slots:
    """Returns slots for the question being written, which are padding where `real` is false."""
    return _block(real, role, token, Segment.GENERATED, position, turn)


def join(blocks: list[Slots]) -> Slots:
    """Concatenates blocks of slots along the sequence axis."""
    return Slots(*(jnp.concatenate(fields, axis=1) for fields in zip(*blocks, strict=True)))


def visibility(slots: Slots) -> jax.Array:
    """Returns the mask [B, T, T] of whether each row may attend to each column.

    Every slot sees its source and itself. Tokens and queries also see earlier tokens, and
    candidates see everything. With nothing but a source, attention is bidirectional.
    """
    row_role, column_role = slots.role[:, :, None], slots.role[:, None, :]
    order = slots.turn * POSITIONS + slots.position
    earlier = order[:, None, :] < order[:, :, None]
    prefix = (row_role >= Role.TOKEN) & (column_role == Role.TOKEN) & earlier
    prefix |= (row_role == Role.CANDIDATE) & (column_role != Role.PADDING)
    own = slots.example[:, :, None] == slots.example[:, None, :]
    return own & ((column_role == Role.SOURCE) | prefix) | jnp.eye(own.shape[1], dtype=bool)


def _block(
    real: jax.Array,
    role: Role = Role.SOURCE,
    token: ArrayLike = 0,
    segment: ArrayLike = Segment.REGION,
    position: ArrayLike = 0,
    turn: ArrayLike = 0,
    answer: ArrayLike = ABSENT,
    region: ArrayLike = ABSENT,
) -> Slots:
    fields = (jnp.where(real, role, Role.PADDING), token, segment, position, turn, answer, region)
    return Slots(
        *(
            jnp.broadcast_to(jnp.asarray(field, jnp.int32), real.shape).reshape(len(real), -1)
            for field in (*fields, 0)
        )
    )


def _history(config: ModelConfig, questions: jax.Array, answers: jax.Array) -> Slots:
    batch, turns, words = questions.shape
    answers = answers[..., None]
    answer_tokens = jnp.where(answers == ABSENT, ABSENT, config.tokens.first_answer + answers)
    tokens = jnp.concatenate([questions, answer_tokens], axis=2)
    real = tokens != ABSENT
    if config.turn_embeddings:
        count = jnp.cumsum(real, axis=2)
    else:
        count = jnp.cumsum(real.reshape(batch, -1), axis=1).reshape(real.shape) - 1
    return _block(
        real,
        token=tokens,
        segment=np.array([Segment.QUESTION] * words + [Segment.ANSWER]),
        position=TEXT_OFFSET + count,
        turn=jnp.arange(turns)[:, None],
        answer=answers,
    )


def _pack(slots: Slots, length: int) -> tuple[Slots, jax.Array]:
    """Moves the real slots to the front. Also returns where each went; gaps point at [CLS]."""
    packing = pack(slots.role != Role.PADDING, length)
    packed = Slots(*jnp.unstack(packing.take(jnp.stack(slots, axis=2)), axis=2))
    role = jnp.where(packing.filled, packed.role, Role.PADDING)
    return packed._replace(role=role), packing.destination
