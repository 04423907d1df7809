"""The pieces of work: at the papers' sizes for timing, and tiny for checking."""

from typing import Any, NamedTuple

ENTRIES = (
    "vlstm_ensemble",
    "vlp_train",
    "lxmert_train",
    "self_play",
    "questioner_epoch",
    "self_play_causal",
)

_VLP = ["init.bert="]
_PLAY = [*_VLP, "max_turns=5", "model.max_question_tokens=12"]
_CAUSAL = "model.history=causal"
_LXMERT = ["init.lxmert=", "members=1"]
_EXACT = ["train.precision=float32", "train.batch_size=4", "train.learning_rate=1e-3"]
_EXACT += ["assumed.words=50", "assumed.feature_size=8", "assumed.classes=6"]
_TINY = ["width=16", "heads=2", "mlp_width=24", "dropout=0"]
TINY_VLP = [*_EXACT, "model.layers=2", *(f"model.{setting}" for setting in _TINY)]
_TINY_GUESSER = [*_EXACT, "model.image_dropout=0", "model.part_width=8", "model.width=8"]
TINY_LSTM = [*_TINY_GUESSER, "model.word_width=8", "model.lstm_width=8"]
TINY_LXMERT = [*_TINY_GUESSER, *(f"model.lxmert.{setting}" for setting in _TINY)]
TINY_LXMERT += [f"model.lxmert.{kind}_layers=2" for kind in ("language", "vision", "cross")]


class Entry(NamedTuple):
    contender: str  # The class, in both `ours` and the peer.
    arguments: tuple[Any, ...]  # Ours.
    unit: str = "examples"
    # If the first peer has other work: our arguments that would make it.
    in_the_papers_layout: tuple[Any, ...] = ()


def timed(name: str, on_cpu: bool = False) -> Entry:
    """A CPU takes the four steps once, plays fewer games, and gives VLP a smaller batch."""
    repeats, vlp = (1, [*_VLP, "train.batch_size=16"]) if on_cpu else (10, _VLP)
    games = 16 if on_cpu else 256
    return {
        "vlstm_ensemble": Entry("Trainer", ("vlstm_guesser", [], 4, repeats)),
        "vlp_train": Entry("Trainer", ("questioner", vlp, 4, repeats)),
        "lxmert_train": Entry("Trainer", ("lxmert_guesser", _LXMERT, 4, repeats)),
        "self_play": Entry("Player", (_PLAY, games, False), "games"),
        "self_play_causal": _causal_play(_PLAY, games, False),
        "questioner_epoch": _epoch(vlp, repeats),
    }[name]


def checked(name: str) -> Entry:
    """Without dropout or sampling, so that both must give the same numbers."""
    one_length, play = "train.length_buckets=1", [*_PLAY, *TINY_VLP, "max_turns=2"]
    return {
        "vlstm_ensemble": Entry("Trainer", ("vlstm_guesser", [*TINY_LSTM, one_length], 3)),
        "vlp_train": Entry("Trainer", ("questioner", [*_VLP, *TINY_VLP, one_length], 4)),
        "lxmert_train": Entry(
            "Trainer", ("lxmert_guesser", [*_LXMERT, *TINY_LXMERT, one_length], 3)
        ),
        "self_play": Entry("Player", (play, 8, True), "games"),
        "self_play_causal": _causal_play(play, 8, True),
        "questioner_epoch": _epoch([*_VLP, *TINY_VLP, one_length]),
    }[name]


def _epoch(settings: list[str], repeats: int = 1) -> Entry:
    """In the paper's layout a dialogue is about seven examples, so seven steps have its mix."""
    causal = "questioner", [*settings, _CAUSAL], 4, repeats, True
    return Entry("Trainer", causal, "dialogues", ("questioner", settings, 7, repeats, True))


def _causal_play(settings: list[str], games: int, greedy: bool) -> Entry:
    return Entry(
        "Player", ([*settings, _CAUSAL], games, greedy), "games", (settings, games, greedy)
    )
