"""The ways to log in to a cluster: its kubeconfigs, and the record that `keelson kubeconfig` reads."""

import pulumi

from ..protocol import layout
from ..render.kubeconfig import ENDPOINT_RECORD, certificate_user, kubeconfig, oidc_user
from .component import Component
from .pki import KeyPair, Pki
from .shared import SharedResources


def once_made(resource: pulumi.CustomResource, value: pulumi.Output[str]) -> pulumi.Output[str]:
    """Return the value, held back until the resource is made. Its id stays known in an update's preview."""
    return pulumi.Output.all(resource.id, value).apply(lambda got: str(got[1]))


def operator_kubeconfig(shared: SharedResources, pki: Pki, url: pulumi.Output[str]) -> pulumi.Output[str]:
    """Return the kubeconfig with which Keelson itself applies objects."""
    return _kubeconfig(shared, pki, url, layout.API_NAME, pki.operator)


def admin_kubeconfig(shared: SharedResources, pki: Pki, url: pulumi.Output[str]) -> pulumi.Output[str]:
    return _kubeconfig(shared, pki, url, _server_name(shared), pki.admin)


def publish_endpoint(
    owner: Component, shared: SharedResources, pki: Pki, url: pulumi.Output[str]
) -> pulumi.Resource:
    document = {
        "url": url,
        "serverName": _server_name(shared),
        "authority": pki.cluster_authority,
        "oidcUser": oidc_user(shared.spec.access.oidc),
        "loginExpires": pki.admin_expires,
    }
    return shared.store.put_json(owner, ENDPOINT_RECORD, document)


def _server_name(shared: SharedResources) -> str | None:
    """Where the public name has the user's own certificate, a client must ask for the cluster's by name."""
    return layout.API_NAME if shared.spec.api.certificate else None


def _kubeconfig(
    shared: SharedResources, pki: Pki, url: pulumi.Output[str], server_name: str | None, user: KeyPair
) -> pulumi.Output[str]:
    def render(got: list[str]) -> str:
        return kubeconfig(shared.names.cluster, got[0], server_name, got[1], certificate_user(*got[2:]))

    parts = pulumi.Output.all(url, pki.cluster_authority, user.certificate, user.key)
    return pulumi.Output.secret(parts.apply(render))
