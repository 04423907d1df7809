"""Finds stages, encoders and policies by name. A built-in name is short for an import path."""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import Any

from guesswhat_jax.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Registry:
    kind: str
    package: str
    built_in: Mapping[str, str]

    def find(self, name: str) -> Any:
        if name not in self.built_in:
            raise UsageError(f"the {self.kind} is {name!r}, but must be one of {(*self.built_in,)}")
        return pkgutil.resolve_name(f"{self.package}.{self.built_in[name]}")


STAGES = Registry("stage", "guesswhat_jax.stages", {
    "oracle": "oracle.OracleStage",
    "questioner": "questioner.QuestionerStage",
    "spiel": "spiel.SpielStage",
    "guesser": "guesser.GuesserStage",
    "vqa": "vqa.VqaStage",
    "probe": "probe.ProbeStage",
})  # fmt: skip
ENCODERS = Registry("encoder", "guesswhat_jax.encoders", {
    "vlstm": "lstm.VisualLstmEncoder",
    "lstm": "lstm.LstmEncoder",
    "lxmert": "lxmert.LxmertEncoder",
})  # fmt: skip
POLICIES = Registry("policy", "guesswhat_jax.gameplay", {
    "greedy": "policy.Policy",
    "nucleus": "policy.Nucleus",
    "information_gain": "information_gain.InformationGain",
})  # fmt: skip
