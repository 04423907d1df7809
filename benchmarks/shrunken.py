"""Flags that shrink `quickstart` to a few steps of each stage, for checks and tests."""

TINY_MODEL = {"width": 16, "layers": 1, "heads": 2, "mlp_width": 16, "max_turns": 6}
TINY_EXPERIMENT = [
    f"--config.{setting}"
    for setting in [
        *(f"images.{split}={n}" for split, n in (("train", 60), ("valid", 13), ("test", 17))),
        *(f"oracle.model.{key}={value}" for key, value in TINY_MODEL.items()),
        *(
            f"{stage}.{setting}"
            for stage in ("oracle", "questioner", "spiel", "vqa", "ensemble")
            for setting in (
                "train.steps=8",
                "train.validate_every=4",
                "train.log_every=3",
                "train.length_buckets=1",
                "train.batch_size=8",
                "inference_batch_size=8",  # Below every split's size, so that they share a shape.
            )
        ),
        # The papers' own variants have the most to test.
        "questioner.model.history=bidirectional",
        "spiel.spiel.variant=gs",
        "spiel.train.guesser_share=None",
        "ensemble.model.encoder=vlstm",
        "questioner.max_turns=2",
        "spiel.max_turns=2",
        "spiel.spiel.games_per_round=16",
        "evaluation.sample=17",
        "ensemble.members=3",
        "vqa.validation_share=0.2",
        "control=true",
    ]
]
