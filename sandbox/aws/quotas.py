"""The account's quotas and plan: EC2 enforces them, and two more APIs report and raise them."""

import json
import re
from typing import Any

from moto.core.exceptions import ServiceException
from moto.ec2.models.instance_types import INSTANCE_TYPES

from .backends import ledger
from .call import Call
from .identity import ACCOUNT_ID
from .refusal import Refusal

SERVICES = ("servicequotas", "freetier")
ELASTIC_IPS, VPCS = "L-0263D0A3", "L-F678F1CE"
STANDARD = ("L-1216C47A", "L-34B43A08")
# The codes of the quotas on on-demand and on spot vCPUs, by the letters that a type begins with.
_SPECIAL = {
    "dl": ("L-6E869C2A", "L-85EED4F7"),
    "f": ("L-74FC7D96", "L-88CF9481"),
    **dict.fromkeys(("g", "gr", "vt"), ("L-DB2E81BA", "L-3819A6DF")),
    "hpc": ("L-F7808C92", ""),
    "inf": ("L-1945791B", "L-B5D1601B"),
    "p": ("L-417A185B", "L-7212CCBC"),
    "trn": ("L-2C3B7624", "L-6B0D517C"),
    "u": ("L-43DA4232", ""),
    "x": ("L-7295265B", "L-E3A00192"),
}
DEFAULTS = {code: 0 for codes in _SPECIAL.values() for code in codes if code} | dict.fromkeys(
    (*STANDARD, ELASTIC_IPS, VPCS), 5
)
RAISED_VCPUS, RAISED_VPCS = 10_000, 100
FREE_TYPES = ("t3.micro", "t3.small", "t4g.micro", "t4g.small", "c7i-flex.large", "m7i-flex.large")

for _name, _facts in INSTANCE_TYPES.items():
    _facts["FreeTierEligible"] = _name in FREE_TYPES


def limit(code: str) -> float:
    """Return a quota's value. An account that isn't new has ample ones, but for Elastic IPs."""
    account = ledger()
    raised = {ELASTIC_IPS: DEFAULTS[ELASTIC_IPS], VPCS: RAISED_VPCS}.get(code, RAISED_VCPUS)
    return account.quotas.get(code, DEFAULTS.get(code, 0) if account.is_new else raised)


def check_launch(running: list[Any], machine_type: str, *, is_spot: bool) -> None:
    if ledger().is_on_free_plan and machine_type not in FREE_TYPES:
        raise ServiceException(
            "InvalidParameterCombination", "The specified instance type is not eligible for Free Tier."
        )
    code = _code(machine_type, is_spot)
    same = [one.instance_type for one in running if _code(one.instance_type, one.lifecycle == "spot") == code]
    if sum(INSTANCE_TYPES[name]["VCpuInfo"]["DefaultVCpus"] for name in [*same, machine_type]) > limit(code):
        if is_spot:
            raise ServiceException("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded")
        message = (
            f"You have requested more vCPU capacity than your current vCPU limit of {limit(code):.0f} allows"
        )
        raise ServiceException("VcpuLimitExceeded", message)


def answer(call: Call, operation: str) -> dict[str, Any]:
    """Answer a call to Service Quotas or Free Tier. A request for more is granted at once."""
    account, asked = ledger(), json.loads(call.request.get_data() or "{}")
    if operation in ("GetAccountPlanState", "UpgradeAccountPlan"):
        account.is_on_free_plan &= operation == "GetAccountPlanState"
        plan = "FREE" if account.is_on_free_plan else "PAID"
        return {"accountId": ACCOUNT_ID, "accountPlanType": plan, "accountPlanStatus": "ACTIVE"}
    code = asked.get("QuotaCode")
    if code not in DEFAULTS or asked["ServiceCode"] != ("vpc" if code == VPCS else "ec2"):
        raise Refusal(
            400, "NoSuchResourceException", "The sandbox has only the quotas on vCPUs, addresses and VPCs."
        )
    if operation == "RequestServiceQuotaIncrease":
        account.quotas[code] = asked["DesiredValue"]
        return {"RequestedQuota": asked | {"Status": "APPROVED"}}
    if operation not in ("GetServiceQuota", "GetAWSDefaultServiceQuota"):
        raise Refusal(501, "NotEmulated", f"The sandbox has no {operation}.")
    return {"Quota": asked | {"Value": limit(code) if operation == "GetServiceQuota" else DEFAULTS[code]}}


def _code(machine_type: str, is_spot: bool) -> str:
    return _SPECIAL.get(re.split(r"[^a-z]", machine_type)[0], STANDARD)[is_spot]
