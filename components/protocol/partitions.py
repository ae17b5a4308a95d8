"""Gives the DNS domain of the AWS partition that a region is in."""

_BY_REGION_PREFIX = {
    "cn-": "amazonaws.com.cn",
    "eusc-": "amazonaws.eu",
    "us-iso-": "c2s.ic.gov",
    "us-isob-": "sc2s.sgov.gov",
    "eu-isoe-": "cloud.adc-e.uk",
    "us-isof-": "csp.hci.ic.gov",
    "": "amazonaws.com",
}
DOMAINS = tuple(_BY_REGION_PREFIX.values())


def domain(region: str) -> str:
    return next(found for prefix, found in _BY_REGION_PREFIX.items() if region.startswith(prefix))


def s3_host(region: str) -> str:
    return f"s3.{region}.{domain(region)}"
