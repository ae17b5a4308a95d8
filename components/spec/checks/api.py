"""Checks the API's name, certificate and exposure."""

from datetime import UTC, datetime

from ..findings import Report, listed
from ..models.cluster import ClusterSpec
from ..models.network import ApiSpec
from ..readers.names import MAX_DNS_NAME, is_within
from .iam import check_arn
from .network import is_private

SECURITY_GROUP_RULES = 60  # the default quota
MAX_ACM_NAME = 64


def _check_name(spec: ClusterSpec, report: Report) -> None:
    api = spec.api
    if api.dns == "none":
        if api.zone:
            report.warn("api.zone", "has no effect unless api.dns is public or private", ["api.dns"])
    elif not api.zone:
        report.error("api.zone", f"is required with dns: {api.dns}; name an existing hosted zone")
    elif api.public_name and not is_within(api.public_name, api.zone):
        report.error("api.publicName", f"{api.public_name} is not in the zone {api.zone}")
    if not api.public_name:
        return
    if len(api.public_name) > MAX_DNS_NAME:
        report.error(
            "api.publicName", f"the default is longer than DNS's {MAX_DNS_NAME} characters; set a shorter one"
        )
    in_cluster = ("kubernetes", "kubernetes.default", "kubernetes.default.svc", "localhost")
    if api.public_name in in_cluster or is_within(api.public_name, f"svc.{spec.network.cluster_domain}"):
        report.error("api.publicName", f"{api.public_name} is a name that is used inside the cluster")


def _check_acm(spec: ClusterSpec, path: str, report: Report) -> None:
    api = spec.api
    if api.load_balancer == "none":
        message = "an ACM certificate needs a load balancer; set api.loadBalancer, or use api.certificate"
        report.error(path, message)
    if api.certificate_arn:
        check_arn(spec, path, api.certificate_arn, report)
    if api.request_certificate and api.dns != "public":
        report.error(path, "ACM validates the name in a public zone; set api.dns to public", ["api.dns"])
    if api.request_certificate and len(api.public_name or "") > MAX_ACM_NAME:
        report.error(
            path, f"ACM takes a name of at most {MAX_ACM_NAME} characters; set a shorter api.publicName"
        )


def _check_chain(chain: str, name: str | None, report: Report) -> None:
    from cryptography import x509  # slow to import, and few stacks need it

    try:
        leaf = x509.load_pem_x509_certificates(chain.encode())[0]
        covered = [
            covered.lower()
            for extension in leaf.extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for covered in extension.value.get_values_for_type(x509.DNSName)
        ]
    except (ValueError, x509.InvalidVersion, x509.DuplicateExtension):
        report.error(
            "api.certificate", "must be the certificate chain itself, in PEM form, with its line breaks"
        )
        return
    if name and name not in covered and f"*.{name.partition('.')[2]}" not in covered:
        names = listed(covered, "and") if covered else "no DNS name"
        report.error(
            "api.certificate", f"its first certificate is for {names}, not for {name}", ["api.publicName"]
        )
    # Only a warning, so that an expired certificate never blocks the update that repairs a cluster.
    if leaf.not_valid_after_utc < datetime.now(UTC):
        report.warn("api.certificate", f"expired on {leaf.not_valid_after_utc:%Y-%m-%d}")


def _check_certificate(spec: ClusterSpec, report: Report) -> None:
    api = spec.api
    ways = {
        "api.certificateArn": api.certificate_arn,
        "api.requestCertificate": api.request_certificate,
        "api.certificate": api.certificate,
    }
    chosen = [path for path, value in ways.items() if value]
    if len(chosen) > 1:
        report.error(chosen[-1], f"{listed(chosen, 'and')} exclude each other; keep one")
    elif chosen:
        if not api.public_name and api.dns == "none":
            report.error(
                chosen[0], "needs api.publicName, the name that it is for", ["api.publicName", "api.dns"]
            )
        if api.certificate:
            _check_chain(api.certificate, api.public_name, report)
        else:
            _check_acm(spec, chosen[0], report)


def _check_allowed(api: ApiSpec, is_public: bool, report: Report) -> None:
    path = "api.allowedCidrs"
    each = 2 if api.certificate_arn or api.request_certificate else 1
    if (rules := each * len(api.allowed_cidrs)) > SECURITY_GROUP_RULES:
        report.error(
            path,
            f"needs {rules} rules ({each} for each range), and a security group holds {SECURITY_GROUP_RULES}",
        )
    if not api.allowed_cidrs:
        report.error(
            path, "is empty, which would lock out `pulumi up` itself; list the ranges that you work from"
        )
    elif is_public and all(map(is_private, api.allowed_cidrs)):
        report.warn(
            path,
            "has only private ranges, but callers reach a public endpoint from public addresses",
            ["api.loadBalancer"],
        )


def check_api(spec: ClusterSpec, report: Report) -> None:
    api = spec.api
    _check_name(spec, report)
    _check_certificate(spec, report)
    is_direct = api.load_balancer == "none"
    is_public = spec.network.topology == "public" if is_direct else api.load_balancer == "public"
    _check_allowed(api, is_public, report)
    if is_direct and not is_public:
        report.warn(
            "api.loadBalancer",
            "with private subnets and no load balancer, `pulumi up` needs a way into the VPC",
        )
    if is_direct and not api.public_name and spec.masters.count + spec.api_servers.count > 1:
        message = "with no load balancer and no publicName, the kubeconfig names only one of the API servers"
        report.warn("api.loadBalancer", message, ["api.publicName", "api.dns", "api.zone"])
