"""Keeps the module paths of earlier releases importable, since users' programs may name them."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

PACKAGE = "pulumi_keelson"
MOVED = {
    "agent.layout": "protocol.layout",
    "existing_network": "parts.existing_network",
    "firewall": "parts.firewall",
    "foundation": "parts.shared",
    "images": "parts.images",
    "launch_template": "parts.launch_template",
    "machines": "parts.machines",
    "part": "parts.component",
    "pki": "parts.pki",
    "roles": "parts.roles",
    "spec.load": "spec.loading.load",
    "spec.model": "spec.models.cluster",
    "spec.network_model": "spec.models.network",
    "spec.software_model": "spec.models.software",
    "spec.trust_model": "spec.models.trust",
    "stack": "parts.stack",
    "store": "parts.store",
    "tagging": "parts.tagging",
}
SPLIT = {"spec.machine_model": ("spec.models.machines", "spec.models.etcd")}


class MovedModules(MetaPathFinder, Loader):
    """Answers an import of a former path with the names that it had, from where they now are."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, former = fullname.partition(".")
        return ModuleSpec(fullname, self) if package == PACKAGE and former in MOVED | SPLIT else None

    def exec_module(self, module: ModuleType) -> None:
        former = module.__name__.partition(".")[2]
        if former in MOVED:
            sys.modules[module.__name__] = import_module(f"{PACKAGE}.{MOVED[former]}")
        for part in SPLIT.get(former, ()):
            names = vars(import_module(f"{PACKAGE}.{part}"))
            vars(module).update({name: value for name, value in names.items() if not name.startswith("_")})
