"""A client of the public endpoint: writes numbered ConfigMaps until it is ended, and logs each attempt.

Usage: writer.py KUBECONFIG NAMESPACE [OTHER_URL...]. Each line of output is one attempt, as JSON.
"""

import base64
import itertools
import json
import sys
import time
from pathlib import Path

import requests
import yaml

PAUSE_SECONDS = 0.3
TIMEOUT_SECONDS = 2


def login_of(file):
    """Return the kubeconfig's server, and the options of a request to it."""
    config = yaml.safe_load(file.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    authority, client = file.with_suffix(".ca"), file.with_suffix(".client")
    authority.write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
    client.write_bytes(
        b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
    )
    return cluster["server"], {"cert": str(client), "verify": str(authority), "timeout": TIMEOUT_SECONDS}


def main(kubeconfig, namespace, *other_urls):
    file = Path(kubeconfig)
    read, (server, options) = file.read_text(), login_of(file)
    urls = itertools.cycle([server, *other_urls])
    url = next(urls)
    for number in itertools.count():
        if file.read_text() != read:
            read, options = file.read_text(), login_of(file)[1]
        attempt = {"number": number, "sent": time.time(), "acknowledged": None}
        try:
            # A connection each, so that every attempt depends on where the load balancer sends it.
            body = {"metadata": {"name": f"write-{number}"}}
            requests.post(
                f"{url}/api/v1/namespaces/{namespace}/configmaps", json=body, **options
            ).raise_for_status()
            attempt["acknowledged"] = time.time()
            if number % 3 == 0:
                path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
                slices = requests.get(
                    f"{url}{path}?labelSelector=kubernetes.io/service-name=guarded", **options
                )
                slices.raise_for_status()
                endpoints = [found for item in slices.json()["items"] for found in item["endpoints"] or []]
                attempt["serving"] = sum(bool(found["conditions"].get("ready")) for found in endpoints)
        except requests.RequestException as error:
            attempt["error"] = str(error)
            url = next(urls)
        print(json.dumps(attempt), flush=True)
        time.sleep(PAUSE_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
