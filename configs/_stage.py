"""Every setting of a training stage, with its default. The named configs start from here."""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

_COMMON = {
    "layer_norm_epsilon": 1e-12,
    "max_turns": 18,
    "max_question_tokens": 20,
    "max_regions": 36,
}
_AS_IN_THE_PAPER = _COMMON | {"dropout": 0.1, "turn_embeddings": False, "relative_geometry": False}
_FROM_SCRATCH = _COMMON | {"dropout": 0.0, "turn_embeddings": True, "relative_geometry": True}

MODEL_SIZES = {
    "tiny": _FROM_SCRATCH | {"width": 64, "layers": 3, "heads": 4, "mlp_width": 128},
    "small": _FROM_SCRATCH | {"width": 96, "layers": 3, "heads": 4, "mlp_width": 192},
    "medium": _FROM_SCRATCH
    | {"width": 256, "layers": 6, "heads": 4, "mlp_width": 1024, "dropout": 0.1},
    "base": _AS_IN_THE_PAPER | {"width": 768, "layers": 12, "heads": 12, "mlp_width": 3072},
}


def stage(task: str) -> ConfigDict:
    """`task` is "oracle", "questioner" or "spiel"."""
    config = ConfigDict()
    config.task = task
    config.data = ""  # A prepared dataset.
    config.members = 1
    config.seed = 0  # Member i has seed + i, for its initialisation, noise and data order.
    config.schedule_seed = 0  # Draws each step's objective and length, for all members.
    # A hub name or folder. If empty: that of init.run or init.bert, or else trained on the data.
    config.tokenizer = ""
    config.vocabulary_size = 8000  # The most pieces that a trained tokenizer gets.

    config.init = ConfigDict()
    config.init.bert = ""  # A hub name or folder. "auto" is bert-base-cased for a base model.
    config.init.run = ""  # A run to start from. Whatever the two models share is copied.

    # `size` names a row of MODEL_SIZES, or is empty for init.run's. Any field set here overrides.
    config.model = ConfigDict({key: placeholder(type(x)) for key, x in MODEL_SIZES["base"].items()})
    config.model.size = "base"

    train = config.train = ConfigDict()
    train.epochs = 20.0
    train.steps = placeholder(int)  # Overrides epochs.
    train.batch_size = 64  # Examples per update and member, over all devices.
    train.accumulation = 1  # Splits each batch into this many passes, to save memory.
    train.optimiser = "adamw"  # or "muon", which uses AdamW outside the transformer layers
    train.learning_rate = 3e-5
    train.schedule_steps = placeholder(int)  # Unset: the run's length when it first starts.
    train.warmup = 0.1  # A share of schedule_steps.
    train.final_rate = 0.02  # The share of the rate that is left from schedule_steps on.
    train.weight_decay = 0.01
    train.beta2 = 0.999
    train.epsilon = 1e-6
    train.clip_norm = 1.0
    train.precision = "auto"  # bfloat16 on accelerators and float32 on CPUs, or either by name.
    train.length_buckets = 4
    train.validate_every = placeholder(int)  # In steps. Unset: once an epoch.
    train.validation_games = placeholder(int)  # A fixed sample. Unset: all of them.
    train.select_on = "accuracy"  # or "loss" or "gameplay", always on the validation split
    train.patience = 3  # Validations without a new best before stopping. 0 never stops.
    train.checkpoint_every = 2000  # In steps. Every validation saves too.
    train.log_every = 50

    config.noise = ConfigDict({"unknown_words": 0.0})  # See guesswhat_jax/tasks/noise.py.
    config.mesh = ConfigDict({"members": 1, "fsdp": False})  # See guesswhat_jax/training/mesh.py.
    config.inference_batch_size = 256
    # What --dry_run takes the data to be when it is given none.
    config.assumed = ConfigDict({"wordpieces": 28996, "feature_size": 2048, "classes": 1600})

    if task != "oracle":
        config.oracle = ""  # The run that this Questioner plays with. If empty: init.run's.
        config.max_turns = 10  # In play.
        config.noise.decided_answers = 0.0
        config.noise.flipped_answers = 0.0
        train.select_on = "loss"
        train.generator_loss = "all_positions"  # or "random_masking", the paper's
        train.guesser_share = placeholder(float)  # Of steps. Unset: by each task's dialogues.

    if task == "spiel":  # A round is the interval between two validations.
        config.model.size = ""
        train.select_on = "gameplay"
        spiel = config.spiel = ConfigDict()
        spiel.variant = "gs"  # The generator learns from successful games; "gm" adds failed ones.
        spiel.games_per_round = placeholder(int)  # Unset: as many as the generator has.
        spiel.top_p = 0.9
        spiel.extra_scenes = ()  # COCO instances files to play on, beside the training images.
    return config.lock()
