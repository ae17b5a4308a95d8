"""Makes so many Secrets of 1 KiB. Usage: many_secrets.py KUBECONFIG COUNT."""

import sys
from pathlib import Path

import requests
from writer import login_of


def main(kubeconfig, count):
    url, options = login_of(Path(kubeconfig))
    with requests.Session() as session:
        for number in range(int(count)):
            body = {"metadata": {"name": f"many-{number}"}, "stringData": {"password": f"{number:01024}"}}
            answer = session.post(
                f"{url}/api/v1/namespaces/default/secrets", json=body, **options | {"timeout": 30}
            )
            answer.raise_for_status()


if __name__ == "__main__":
    main(*sys.argv[1:])
