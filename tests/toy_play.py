"""Random scenes and untrained players."""

from helpers import MODEL, TOKENS, random_batch, random_params, stacked

from guesswhat_jax.tasks.questioner import QuestionerTask
from guesswhat_jax.training.inference import Predictor
from guesswhat_jax.training.mesh import Devices

GAMES = 11
SCENES = random_batch(size=GAMES, regions=8)
REGION_ARRAYS = {
    name: SCENES[name] for name in ("boxes", "present", "features", "class_probabilities")
}
QUESTIONER = QuestionerTask(MODEL)


class Regions:
    counts = SCENES["present"].sum(1)

    def gather(self, rows, width):
        return {name: values[rows, :width] for name, values in REGION_ARRAYS.items()}


def questioner_params(seed, eagerness):
    params = random_params(QUESTIONER, seed)
    params["token_bias"][[TOKENS.sep, TOKENS.stop]] += eagerness  # To end questions and games.
    return params


def predictor(task, params, batch_size=8):
    return Predictor(task, stacked(params), Devices(), batch_size)
