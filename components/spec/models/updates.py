"""The settings that say how changes reach running machines."""

from . import fields
from .effects import Scope, nothing, refused_if, replaces, setting
from .fields import Settings

MAX_PARALLEL_GROUPS = 50
MAX_PAUSE_SECONDS = 3600

_SETS_PACE = nothing("Sets the pace of rolls.")


class UpdatesSpec(Settings):
    in_place: fields.Switch = setting(
        "Change running machines where that is enough, instead of replacing them.",
        replaces(Scope.ALL),
        default=False,
    )
    paused: fields.Switch = setting(
        "Update launch templates, and leave machines as they are.",
        nothing(
            "Decides whether changes reach the machines.",
            but=refused_if(
                "it is on while machines are removed, etcd moves or the minor version changes", None
            ),
        ),
        default=False,
    )
    parallel_groups: fields.Whole = setting(
        "How many node groups roll at once.", _SETS_PACE, default=1, ge=1, le=MAX_PARALLEL_GROUPS
    )
    canary_pause_seconds: fields.Whole = setting(
        "How long the first machine of a roll runs alone. It must still be up for the others to follow.",
        _SETS_PACE,
        default=0,
        ge=0,
        le=MAX_PAUSE_SECONDS,
    )
