"""Keeps track of which generations of the cluster's keys this machine holds, and reads them.

New keys restart etcd or the API server. So a running machine takes them when the operator asks, which
goes one machine at a time, and by itself only once it is locked out anyway.
"""

import json
import logging
from functools import cache
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes

from ...protocol import keyring, layout
from ...protocol.errors import Failure
from ...protocol.keyring import SecretsKey
from ...protocol.status import Phase
from ...protocol.trust import Trust
from ..machine import Machine
from ..system import RUNTIME, STATE, end_agent, write
from . import certificates

HELD = STATE / "trust.json"
HAS_LOOKED = RUNTIME / "looked-for-keys"
TAKEN = RUNTIME / "keys-taken"  # from when a running machine takes new keys until its kubelet uses them

log = logging.getLogger(__name__)
_of_generation = cache(keyring.authorities)


def held() -> Trust | None:
    return Trust.from_document(json.loads(HELD.read_text())) if HELD.exists() else None


def take_at_boot(machine: Machine) -> None:
    """After a launch or a reboot nothing runs yet, so take the keys that the others use by now."""
    if not HAS_LOOKED.exists():
        recorded = _recorded(machine)
        if recorded is None and held() is None:
            raise Failure(f"s3://{machine.bucket.name}/{layout.TRUST} is missing. `pulumi up` writes it")
        machine.trust = machine.trust.merged(recorded or Trust())
        _hold(machine.trust)
        machine.try_to_report(trust=machine.trust)
        write(HAS_LOOKED, "")


def take_on_request(machine: Machine) -> None:
    """Note the recorded keys for the boot, which the caller then runs again."""
    if not machine.is_ready or machine.status.is_changing:
        raise Failure("it is not up")
    machine.refresh()
    _take(machine, Trust.from_document(machine.require(layout.TRUST)))


def take_if_locked_out(machine: Machine) -> None:
    """Catch up with rotations that went on while this machine hung, or was cut off, or was still booting."""
    is_well = machine.is_ready and not machine.status.problems
    is_leaving = machine.status.phase in (Phase.HALTED, Phase.LEAVING)
    if is_leaving or not HAS_LOOKED.exists() or (is_well and machine.settings.role == "worker"):
        return
    latest = machine.trust.merged(_recorded(machine) or Trust())
    if latest.locks_out(machine.trust, machine.settings.role):
        _take(machine, latest)
        end_agent()


def bundle(machine: Machine, authority: str) -> str:
    """Return the certificates of every generation of this CA that the machine trusts."""
    return "".join(_authority(machine, authority, number) for number in machine.trust.authorities.trusted)


def signer(machine: Machine, authority: str) -> str:
    """Return the certificate of the generation of this CA that signs."""
    return _authority(machine, authority, machine.trust.authorities.used)


def signer_key(machine: Machine, authority: str) -> str:
    return keyring.private_key(
        machine.bucket, layout.AUTHORITY_KEYS[authority], machine.trust.authorities.used
    )


def is_by_signer(machine: Machine, file: Path, authority: str) -> bool:
    certificate = certificates.read(file)
    return certificate is not None and certificates.is_issued_by(certificate, signer(machine, authority))


def service_account_key(machine: Machine, generation: int) -> str:
    return keyring.private_key(machine.bucket, layout.SERVICE_ACCOUNT_KEY, generation)


def public_half(private_pem: str) -> CertificatePublicKeyTypes:
    return serialization.load_pem_private_key(private_pem.encode(), None).public_key()  # type: ignore[return-value]


def secrets_keys(machine: Machine) -> list[SecretsKey]:
    """Return the key that encrypts Secrets, and then all others, so that an old record hides no Secret."""
    used = machine.trust.secrets_key.used
    first = SecretsKey.of_generation(used, keyring.private_key(machine.bucket, layout.SECRETS_KEY, used))
    return [first, *(key for key in keyring.secrets_keys(machine.bucket) if key != first)]


def _authority(machine: Machine, authority: str, generation: int) -> str:
    found = _of_generation(machine.bucket, generation) if generation else machine.cluster["authorities"]
    return str(found[authority])


def _recorded(machine: Machine) -> Trust | None:
    """Return the bucket's record, or None if the cluster has rotated a key and the record is lost."""
    return keyring.recorded_trust(machine.bucket) if "rotation" in machine.cluster else Trust()


def _take(machine: Machine, recorded: Trust) -> None:
    latest = machine.trust.merged(recorded)
    log.info("taking the keys %s", json.dumps(latest.to_document()))
    try:
        machine.report_status(phase=Phase.BOOTING)  # first, so that no operator counts on this machine
        _hold(latest)
        write(TAKEN, "")
    except Exception:
        log.exception("could not take them")
        end_agent()  # it is no longer ready, and only a boot makes it so


def _hold(trust: Trust) -> None:
    write(HELD, json.dumps(trust.to_document()))
