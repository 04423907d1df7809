"""Every setting of a training stage, with its default. The named configs start from here."""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

_COMMON = {
    "layer_norm_epsilon": 1e-12,
    "max_turns": 18,
    "max_question_tokens": 20,
    "max_regions": 36,
    "vlp_layout": False,  # The regions and segments of VLP's checkpoint. init.vlp turns it on.
}
_AIDS = ("turn_embeddings", "relative_geometry", "label_words")  # See docs/architecture.md.
_AS_IN_THE_PAPER = _COMMON | {"dropout": 0.1} | dict.fromkeys(_AIDS, False)
_FROM_SCRATCH = _COMMON | {"dropout": 0.0} | dict.fromkeys(_AIDS, True)

MODEL_SIZES = {
    "tiny": _FROM_SCRATCH | {"width": 64, "layers": 2, "heads": 4, "mlp_width": 128},
    "small": _FROM_SCRATCH | {"width": 96, "layers": 3, "heads": 3, "mlp_width": 192},
    "medium": _FROM_SCRATCH
    | {"width": 256, "layers": 6, "heads": 4, "mlp_width": 1024, "dropout": 0.1},
    "base": _AS_IN_THE_PAPER | {"width": 768, "layers": 12, "heads": 12, "mlp_width": 3072},
}
LXMERT_BASE = {
    "width": 768, "heads": 12, "mlp_width": 3072, "positions": 512, "dropout": 0.1,
    "language_layers": 9, "vision_layers": 5, "cross_layers": 5,
}  # fmt: skip


def stage(task: str) -> ConfigDict:
    """`task` is "oracle", "questioner", "spiel", "vqa", "probe" or "guesser"."""
    config = ConfigDict()
    config.task = task
    config.data = ""  # A prepared dataset.
    config.members = 1
    config.members_at_once = placeholder(int)  # Trains them in groups of this size, to save memory.
    config.seed = 0  # Member i has seed + i, for its initialisation, noise and data order.
    config.schedule_seed = 0  # Draws each step's objective and length, for all members.
    # A hub name or folder, or an LSTM's vocab.json. If empty: init's, or else trained on the data.
    config.tokenizer = ""
    config.vocabulary_size = 8000  # The most pieces that a trained tokenizer gets.

    config.init = ConfigDict()
    config.init.run = ""  # A run to start from. Models of another task take its encoder.

    train = config.train = ConfigDict()
    train.epochs = 20.0
    train.steps = placeholder(int)  # Overrides epochs.
    train.batch_size = 64  # Examples per update and member, over all devices.
    train.accumulation = 1  # Splits each batch into this many passes, to save memory.
    train.rematerialise = False  # Recomputes transformer layers for the gradient, to save memory.
    train.optimiser = "adamw"  # or "muon", which uses AdamW outside the transformer layers
    train.learning_rate = 3e-5
    train.schedule_steps = placeholder(int)  # Unset: the run's length when it first starts.
    train.warmup = 0.1  # A share of schedule_steps.
    train.final_rate = 0.02  # The share of the rate that is left from schedule_steps on.
    train.weight_decay = 0.01
    train.beta2 = 0.999
    train.epsilon = 1e-6
    train.clip_norm = 1.0
    train.freeze_encoder = False
    train.precision = "auto"  # bfloat16 on accelerators and float32 on CPUs, or either by name.
    train.length_buckets = placeholder(int)  # Unset: 4, or 12 for an LSTM, which compiles quickly.
    train.validate_every = placeholder(int)  # In steps. Unset: once an epoch.
    train.validation_games = placeholder(int)  # A fixed sample. Unset: all of them.
    train.select_on = "accuracy"  # or "loss" or "gameplay", always on the validation split
    train.patience = 3  # Validations without a new best before stopping. 0 never stops.
    train.checkpoint_every = 2000  # In steps. Every validation saves too.
    train.log_every = 50
    train.profile_steps = 0  # Writes a jax.profiler trace of this many steps to tensorboard/,
    train.profile_after = 50  # once this many have been taken since the run started or resumed.

    config.mesh = ConfigDict({"members": 1, "fsdp": False})  # See guesswhat_jax/training/mesh.py.
    config.inference_batch_size = 256
    # What --dry_run takes the data to be when it is given none.
    config.assumed = ConfigDict()
    config.assumed.update(words=28996, feature_size=2048, classes=1600, image_size=2048)
    config.assumed.update(labels=80, outputs=6082 if task == "probe" else 1484)

    (_guesser_settings if task == "guesser" else _vlp_settings)(config)
    return config.lock()


def _vlp_settings(config: ConfigDict) -> None:
    task, train = config.task, config.train
    config.init.bert = ""  # A hub name or folder. "auto" is bert-base-cased for a base model.
    config.init.vlp = ""  # VLP's released checkpoint file. It takes the place of "auto".
    # `size` names a row of MODEL_SIZES, or is empty for init.run's. Any field set here overrides.
    config.model = _unset(MODEL_SIZES["base"])
    config.model.size = "base"
    config.noise = ConfigDict({"unknown_words": 0.0})  # See guesswhat_jax/tasks/noise.py.

    if task in ("questioner", "spiel"):
        config.oracle = ""  # The run that this Questioner plays with. If empty: init.run's.
        config.answer_model = ""  # An Oracle of another seed, for --policy information_gain.
        config.max_turns = 10  # In play.
        config.noise.decided_answers = 0.0
        config.noise.flipped_answers = 0.0
        train.select_on = "loss"
        train.generator_loss = "all_positions"  # or "random_masking", the paper's
        # Unset: "examples", so that an epoch is every dialogue once for the guesser and every turn
        # once for the generator. With "dialogues", the generator gets only one turn per dialogue.
        train.proportions = placeholder(str)
        train.guesser_share = placeholder(float)  # Of steps. Unset: its share of an epoch.

    if task == "spiel":  # A round is the interval between two validations.
        config.model.size = ""
        train.select_on = "gameplay"
        spiel = config.spiel = ConfigDict()
        spiel.variant = "gs"  # The generator learns from successful games; "gm" adds failed ones.
        spiel.games_per_round = placeholder(int)  # Unset: as many as the generator has.
        spiel.top_p = 0.9
        spiel.extra_scenes = ()  # COCO instances files to play on, beside the training images.
        spiel.tdiuc = ""  # TDIUC's folder, to play on its images too. Its questions are not used.

    if task == "vqa":
        config.model.size = ""
        config.tdiuc = ""  # The folder that has Questions and Annotations.
        config.answer_key = ""  # If empty, the answers are the commonest in training.
        config.max_answers = 3000
        config.validation_share = 0.05  # Of the training images.
        config.scenes = ()  # Without detections: COCO instances files for images that no game has.
        config.question_only = False  # A baseline that sees no regions.

    if task == "probe":
        config.model.size = ""
        config.attributes = (
            ""  # CompGuessWhat?!'s folder, or a JSON file of attributes by category.
        )
        train.freeze_encoder = True


def _guesser_settings(config: ConfigDict) -> None:
    config.members = 5
    config.candidates = "category+spatial"  # Any of category, glove, visual and spatial.
    config.glove = ""  # A text file of GloVe vectors.
    config.most_turns = 10  # Longer dialogues are left out of every split, and counted.
    config.min_word_count = 3  # For an LSTM's vocabulary.
    config.init.lxmert = ""  # A hub name or folder.
    config.train.update(clip_norm=5.0, patience=10)

    model = config.model = ConfigDict()
    model.encoder = "vlstm"  # or "lstm", which is blind, or "lxmert"
    model.max_tokens = 200
    model.word_width = 512
    model.lstm_width = 1024
    model.image_dropout = 0.5
    model.unit_features = False  # Scales ResNet features to length 1, which high rates need.
    model.glove_size = 300
    model.part_width = 256  # Of each of a candidate's category, GloVe and visual vectors.
    model.width = 512  # Of the dialogue's and the candidates' vectors.
    model.max_regions = 36
    model.lxmert = _unset(LXMERT_BASE)  # Unset: as in init's run or folder, or else LXMERT_BASE.


def _unset(example: dict) -> ConfigDict:
    return ConfigDict({key: placeholder(type(value)) for key, value in example.items()})
