"""The Oracle, which answers Yes, No or N/A about the target."""

import numpy as np

from guesswhat_jax.batches.vlp_games import SceneRegions, VlpGames
from guesswhat_jax.models.vlp.layout import sequence_length
from guesswhat_jax.settings.setting import Role, Setting
from guesswhat_jax.stages.answering import AnsweringStage
from guesswhat_jax.stages.vlp import VlpStage
from guesswhat_jax.tasks.oracle import OracleTask
from input_pipeline.feed import Examples


class OracleStage(VlpStage, AnsweringStage):
    """Learns from each question of the successful games."""

    settings = VlpStage.settings | {
        "evaluations": Setting(("test", "held_out_phrasings"), Role.FREE)
    }

    def build_task(self, training: bool) -> OracleTask:
        return OracleTask(self.model_config(training), self.noise(training))

    def examples(self, games: VlpGames) -> dict[str, Examples]:
        return {"answer": games.answering()}

    def slots(self, regions: SceneRegions, rows: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        return sequence_length(regions.candidates.counts[rows], tokens)
