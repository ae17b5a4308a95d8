"""The few calls that Keelson makes to GitHub's REST API."""

from collections.abc import Iterator
from itertools import count
from typing import Any
from urllib.parse import quote

import requests
from requests.adapters import HTTPAdapter, Retry

from .errors import ReviewError

BOT = "github-actions[bot]"  # the author of what a workflow's token posts
PAGE_SIZE = 100
SECONDS = 30
# A POST is never repeated: it may have gone through, and would leave a second comment.
_RETRY = Retry(
    total=3, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504), allowed_methods=("GET", "PATCH")
)


class GitHub:
    def __init__(self, api_url: str, repository: str, token: str) -> None:
        self._base = f"{api_url}/repos/{repository}"
        self._session = requests.Session()
        self._session.mount(api_url, HTTPAdapter(max_retries=_RETRY))
        self._session.headers.update(
            {
                "Accept": "application/vnd.github+json",
                "Authorization": f"Bearer {token}",
                "X-GitHub-Api-Version": "2022-11-28",
            }
        )

    def _call(self, method: str, path: str, **options: Any) -> Any:
        try:
            response = self._session.request(method, f"{self._base}/{path}", timeout=SECONDS, **options)
            response.raise_for_status()
            return response.json()
        except requests.RequestException as error:
            is_denied = error.response is not None and error.response.status_code in (401, 403, 404)
            hint = ". Check the job's `permissions`" if is_denied else ""
            raise ReviewError(f"GitHub didn't take {method} {path}: {error}{hint}") from None

    def _pages(self, path: str, **query: str) -> Iterator[dict[str, Any]]:
        for page in count(1):
            items = self._call("GET", path, params={**query, "per_page": PAGE_SIZE, "page": page})
            yield from items
            if len(items) < PAGE_SIZE:
                return

    def open_pull_requests(self, repository: str, branch: str, commit: str) -> list[int]:
        """Return the numbers of the open pull requests whose head is this commit.

        A workflow run lists its pull requests too, but that list is empty for a fork.
        """
        found = self._pages("pulls", state="open", head=f"{repository.split('/')[0]}:{branch}")
        return [
            int(pull["number"])
            for pull in found
            if pull["head"]["sha"] == commit and (pull["head"]["repo"] or {}).get("full_name") == repository
        ]

    def own_comments(self, number: int) -> dict[int, str]:
        comments = self._pages(f"issues/{number}/comments")
        return {found["id"]: found["body"] for found in comments if (found["user"] or {}).get("login") == BOT}

    def add_comment(self, number: int, body: str) -> None:
        self._call("POST", f"issues/{number}/comments", json={"body": body})

    def edit_comment(self, comment: int, body: str) -> None:
        self._call("PATCH", f"issues/comments/{comment}", json={"body": body})

    def needs_approval(self, environment: str) -> bool:
        rules = self._call("GET", f"environments/{quote(environment, safe='')}").get("protection_rules", [])
        return any(rule["type"] == "required_reviewers" and rule.get("reviewers") for rule in rules)
