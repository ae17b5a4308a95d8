"""Imports OIDC login and the audit log, which kOps sets through API server flags and file assets."""

from ..spec.models.trust import NO_PREFIX
from .cloud_config import asset_at, asset_text, use_asset
from .documents import embedded
from .draft import Draft
from .ledger import Kind
from .manifest import Manifest

_AUDIT_LIMITS = {
    "auditLogMaxAge": "maxAgeDays",
    "auditLogMaxBackups": "maxFiles",
    "auditLogMaxSize": "maxSizeMb",
}


def _carry_oidc(manifest: Manifest, draft: Draft) -> None:
    server = manifest.spec["kubeAPIServer"]
    issuer, claim, prefix = server["oidcIssuerURL"], server["oidcUsernameClaim"], server["oidcUsernamePrefix"]
    if not issuer.text():
        return
    draft.copy("access.oidc.issuerUrl", issuer)
    draft.copy("access.oidc.clientId", server["oidcClientID"])
    draft.copy("access.oidc.usernameClaim", claim)
    # RBAC bindings name users and groups with their prefixes, so the flags' defaults are spelt out.
    implied = NO_PREFIX if claim.text() == "email" else f"{issuer.text()}#"
    draft.put("access.oidc.usernamePrefix", prefix.text() or implied, prefix)
    prefix.use_all()
    if server["oidcGroupsClaim"].text():
        draft.copy("access.oidc.groupsClaim", server["oidcGroupsClaim"])
        draft.put(
            "access.oidc.groupsPrefix",
            server["oidcGroupsPrefix"].text() or NO_PREFIX,
            server["oidcGroupsPrefix"],
        )
        server["oidcGroupsPrefix"].use_all()
    else:
        server["oidcGroupsPrefix"].omit("has no effect without oidcGroupsClaim")
        server["oidcGroupsClaim"].note("is not set; a token's groups now count, with the prefix oidc:")
    for required in server["oidcRequiredClaim"].each():
        name, _, value = required.text().partition("=")
        draft.put(("access", "oidc", "requiredClaims", name), value, required)
    server["oidcRequiredClaim"].use_all()
    if asset := asset_at(manifest, server["oidcCAFile"]):
        draft.put("access.oidc.certificateAuthority", asset_text(asset), server["oidcCAFile"])
        use_asset(asset, server["oidcCAFile"])
    else:
        server["oidcCAFile"].omit("is not among fileAssets; put its text in access.oidc.certificateAuthority")


def _carry_audit_log(manifest: Manifest, draft: Draft) -> None:
    server = manifest.spec["kubeAPIServer"]
    path = server["auditPolicyFile"]
    if path.text():
        draft.put("security.auditLog.enabled", True, path)
        for key, name in _AUDIT_LIMITS.items():
            draft.copy(("security", "auditLog", name), server[key])
        asset = asset_at(manifest, path)
        policy = embedded(asset_text(asset)) if asset else None
        if asset and isinstance(policy, dict) and isinstance(policy.get("rules"), list):
            draft.put("security.auditLog.rules", policy["rules"], path)
            use_asset(asset, path)
            path.note("only the policy's rules are kept, and Keelson's own follow them")
        else:
            path.omit("no policy is among fileAssets, so the log follows Keelson's own rules", Kind.CHANGED)
    for key, field in server.entries().items():
        is_webhook = (
            key.startswith("auditWebhook") and server["auditWebhookConfigFile"].text() and path.text()
        )
        if key.startswith("audit") and not is_webhook and field.location not in field.ledger.fully_used:
            field.omit("security.auditLog writes a file on each API server, and has no such setting")


def carry_security(manifest: Manifest, draft: Draft) -> None:
    _carry_oidc(manifest, draft)
    _carry_audit_log(manifest, draft)
    spec = manifest.spec
    if spec["encryptionConfig"].boolean():
        spec["encryptionConfig"].needs_no_setting(
            "Secrets are encrypted in etcd, with a key that Keelson makes"
        )
    spec["authorization"]["rbac"].needs_no_setting("RBAC is always on")
