"""The result of one check of `keelson verify`."""

from dataclasses import dataclass
from enum import StrEnum

from ..waiting import list_briefly


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "FAILED"
    NOT_TRIED = "not tried"  # the cluster should do it, and it could not be tried
    NOT_APPLICABLE = "does not apply"


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    text: str


def judged(faults: list[str], otherwise: str) -> Result:
    return Result(Verdict.FAILED, list_briefly(faults)) if faults else Result(Verdict.PASSED, otherwise)
