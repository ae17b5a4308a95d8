"""Imports the IAM policies of machines and service accounts."""

from .documents import embedded
from .draft import Draft
from .ledger import Field, Kind, Location
from .manifest import Manifest

_POLICY_KEYS = {
    "Master": ("master", "control-plane"),
    "APIServer": ("apiserver",),
    "Etcd": ("etcd",),
    "Node": ("node",),
}


def _carry_statements(policy: Field, target: Location, draft: Draft) -> None:
    if not policy.text():
        return
    statements = embedded(policy.text())
    if not (isinstance(statements, list) and all(isinstance(one, dict) for one in statements)):
        policy.refuse("must be a JSON list of policy statements")
        return
    for statement in statements:
        draft.add((*target, "iamStatements"), statement, policy)


def carry_policies(manifest: Manifest, role: str, target: Location, draft: Draft) -> None:
    for key in _POLICY_KEYS[role]:
        managed, inline = manifest.spec["externalPolicies"][key], manifest.spec["additionalPolicies"][key]
        draft.copy_texts((*target, "iamPolicies"), managed)
        _carry_statements(inline, target, draft)
        for field in filter(None, (managed, inline)):
            field.note("pods can't use a machine's role; give theirs to iam.serviceAccounts", Kind.CHECK)


def _carry_service_account(account: Field, draft: Draft) -> None:
    name, namespace = account["name"].text(), account["namespace"].text()
    if not (name and namespace) or "*" in name + namespace:
        account.omit("a role is for one service account, so it takes a name and a namespace with no wildcard")
        return
    key = stem = f"{namespace}-{name}".replace(".", "-")
    number = 1
    while draft.get(("iam", "serviceAccounts", key)):
        number += 1
        key = f"{stem}-{number}"
    target = ("iam", "serviceAccounts", key)
    draft.put((*target, "namespace"), namespace, account["namespace"])
    draft.put((*target, "name"), name, account["name"])
    draft.copy_texts((*target, "iamPolicies"), account["aws"]["policyARNs"])
    _carry_statements(account["aws"]["inlinePolicy"], target, draft)


def carry_iam(manifest: Manifest, draft: Draft) -> None:
    iam = manifest.spec["iam"]
    draft.copy("iam.permissionsBoundary", iam["permissionsBoundary"])
    for target, field in (
        ("iam.pullFromEcr", iam["allowContainerRegistry"]),
        ("iam.publishIssuer", manifest.spec["serviceAccountIssuerDiscovery"]["enableAWSOIDCProvider"]),
    ):
        field.use()
        if field.boolean():
            draft.put(target, True, field)
    for account in iam["serviceAccountExternalPermissions"].each():
        _carry_service_account(account, draft)
