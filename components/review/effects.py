"""What `keelson diff` says of a changed setting that rolls no group. rolls.py finds the ones that do."""

from dataclasses import dataclass
from typing import Literal

from ..spec.catalogue import setting_at
from ..spec.loading.load import CERTIFICATE_KEY
from ..spec.models.effects import Action, Scope
from .settings import ABSENT, Change

Kind = Literal["refused", "roll", "restart", "machines", "inPlace", "later", "none"]


@dataclass(frozen=True)
class Effect:
    kind: Kind
    text: str


def effect_of(change: Change) -> Effect:
    """Describe a change by its setting's declared effect, given that it was neither refused nor rolls."""
    setting = setting_at(change.steps)
    if setting.path == "nodeGroups":
        is_new = change.old is ABSENT
        return Effect("machines", "The group is added." if is_new else "The group is drained and deleted.")
    if setting.effect.scope is Scope.LISTED:
        if set(change.new) - set(change.old):
            return Effect("roll", "The machines with the new ids are replaced, if they still run.")
        return Effect("none", "It names no further machine.")
    if change.steps[0] == "machines" and setting.steps[1] not in ("imageVersion", "iamPolicies"):
        return Effect("none", "It is a default. The rows of the groups that take it say what it does.")
    for case in setting.effect.cases:
        if case.adds_machines:
            return Effect("machines", case.text)
        if case.text:
            return Effect("later" if case.action is Action.NOTHING else "inPlace", case.text)
    if setting.effect.action is Action.REFUSE:
        return Effect("none", "What is built stays as it is.")
    return Effect("none", "No running machine would boot differently for it.")


def effect_of_opaque(key: str) -> Effect:
    """Describe a change to a config key whose value is never shown: a secret, or another provider's."""
    if key == CERTIFICATE_KEY:
        return Effect("inPlace", "API servers load the key, unless it was only encrypted anew.")
    return Effect("none", "It is not a setting of Keelson's. Only Pulumi's preview shows what it does.")
