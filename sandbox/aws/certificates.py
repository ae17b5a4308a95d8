"""Corrects moto's ACM, and makes up the certificates that a stack expects to exist."""

import re
from typing import Any

from moto.acm.models import CertBundle
from moto.acm.responses import AWSCertificateManagerResponse
from moto.core.exceptions import ServiceException

from .backends import Ledger, backend, replace
from .dns import bare
from .identity import ACCOUNT_ID


@replace(CertBundle, "check")
def _issue_once_validated(certificate: Any) -> None:
    """Issue a certificate once public DNS has all its validation records. moto just waits a minute."""
    if certificate.status != "PENDING_VALIDATION":
        return
    published = {
        (bare(record.name), bare(value))
        for zone in backend("route53").zones.values()
        for record in zone.rrsets
        if record.type == "CNAME" and not zone.private_zone
        for value in record.records
    }
    options = certificate.describe()["Certificate"]["DomainValidationOptions"]
    wanted = [option["ResourceRecord"] for option in options]
    if all((bare(record["Name"]), bare(record["Value"])) in published for record in wanted):
        certificate.status = "ISSUED"


def find(ledger: Ledger, region: str, arn: str) -> Any:
    """Return the certificate with this ARN.

    An unknown one in this region is made up, unless it was deleted.
    """
    acm = backend("acm", region)
    if arn not in acm._certificates:
        is_plausible = re.fullmatch(rf"arn:aws:acm:{region}:\d{{12}}:certificate/[\w-]+", arn)
        if not is_plausible or arn in ledger.deleted:
            return None
        certificate = CertBundle.generate_cert("made-up.invalid", ACCOUNT_ID, region)
        certificate.arn, certificate.status = arn, "ISSUED"
        acm._certificates[arn] = certificate
        ledger.made_up[arn] = f"certificate {arn}"
    return acm.get_certificate(arn)


class Acm(AWSCertificateManagerResponse):
    ledger: Ledger

    def request_certificate(self) -> Any:
        """Refuse a first domain name over 64 characters, the limit of a certificate's common name."""
        if len(self._get_param("DomainName")) > 64:
            message = "The first domain name can be no longer than 64 characters."
            raise ServiceException("InvalidDomainValidationOptionsException", message)
        return super().request_certificate()

    def describe_certificate(self) -> Any:
        """Report a certificate as in use only while a listener has it. moto reports it so for ever."""
        if certificate := find(self.ledger, self.region, self._get_param("CertificateArn", "")):
            certificate.in_use_by = self._users(certificate.arn)
        return super().describe_certificate()

    def delete_certificate(self) -> Any:
        arn = self._get_param("CertificateArn")
        if self._users(arn):
            raise ServiceException("ResourceInUseException", f"Certificate {arn} is in use.")
        result = super().delete_certificate()
        self.ledger.deleted.add(arn)
        return result

    def _users(self, arn: str) -> list[str]:
        return [
            balancer.arn
            for balancer in backend("elbv2", self.region).load_balancers.values()
            if any(listener.certificate == arn for listener in balancer.listeners.values())
        ]
