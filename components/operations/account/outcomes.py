"""The outcomes of checks of an account, and a way to run checks that AWS may not answer."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from botocore.exceptions import BotoCoreError, ClientError

from ...protocol.bucket import error_code
from ..batches import in_parallel


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    UNCHECKED = "not checked"
    FAILS = "FAILS"


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    text: str  # what was found and, unless all is well, the fix


Check = Callable[[], Iterable[Outcome]]


def run_checks(checks: Mapping[str, Check]) -> list[tuple[str, Outcome]]:
    """Return each check's outcomes beside its subject. One that is denied or gets no answer only says so."""

    def run(subject: str) -> list[tuple[str, Outcome]]:
        found = []
        try:
            for outcome in checks[subject]():
                found.append((subject, outcome))
        except ClientError as error:
            text = f"AWS answered {error.operation_name} with {error_code(error)}. If it is denied, allow it"
            found.append((subject, Outcome(Verdict.UNCHECKED, text)))
        except BotoCoreError as error:
            found.append((subject, Outcome(Verdict.UNCHECKED, str(error))))
        return found

    return [one for found in in_parallel(run, checks) for one in found]
