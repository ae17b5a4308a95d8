"""Recognises the images that are in an ECR registry."""

import re

from . import partitions

# <account>.<service>.<region>.<domain>. Those with a hyphen after "dkr" answer over IPv6 too.
HOSTS = [
    *(f"*.dkr.{service}.*.{domain}" for domain in partitions.DOMAINS for service in ("ecr", "ecr-fips")),
    "*.dkr-ecr.*.on.aws",
    "*.dkr-ecr-fips.*.on.aws",
    "*.dkr-ecr.*.on.amazonwebservices.com.cn",
]


def region_of(image: str) -> str | None:
    """Return the region of the image's ECR registry, or None if the image is not in ECR."""
    for host in HOSTS:
        _, service, domain = map(re.escape, host.split("*"))
        if found := re.match(rf"\d{{12}}{service}([a-z]+(?:-[a-z]+)+-\d+){domain}/", image):
            return found[1]
    return None
