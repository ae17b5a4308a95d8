"""Corrects moto's CloudWatch, whose alarms never change their state. No notification is sent."""

import operator
from datetime import datetime, timedelta
from statistics import fmean
from typing import Any

from moto.cloudwatch.responses import CloudWatchResponse
from moto.core import cbor
from moto.core.responses import ActionResult
from moto.core.utils import utcnow
from werkzeug.wrappers import Response

from . import access, operator_access
from .call import Call
from .credentials import Session
from .identity import ACCOUNT_ID
from .policy import Need
from .refusal import Refusal

CBOR = "rpc-v2-cbor"
_STATISTICS: dict[str, Any] = {
    "Average": fmean,
    "Maximum": max,
    "Minimum": min,
    "SampleCount": len,
    "Sum": sum,
}
_COMPARISONS = {
    "GreaterThanOrEqualToThreshold": operator.ge,
    "GreaterThanThreshold": operator.gt,
    "LessThanOrEqualToThreshold": operator.le,
    "LessThanThreshold": operator.lt,
}


class CloudWatch(CloudWatchResponse):
    """It judges permissions itself, since only it can read the parameters of all three protocols."""

    session: Session | None
    call: Call

    def call_action(self) -> Any:
        action, region = self._get_action(), self.call.region
        names = self._get_param("AlarmNames") or [self._get_param("AlarmName")]
        arns = [f"arn:aws:cloudwatch:{region}:{ACCOUNT_ID}:alarm:{name}" for name in names if name]
        context = {"cloudwatch:namespace": self._get_param("Namespace")} if action == "PutMetricData" else {}
        for arn in arns or [self._get_param("ResourceARN") or "*"]:
            need = Need(f"cloudwatch:{action}", arn, context)
            if self.session:
                access.require(self.session, self.call, need)
            else:
                operator_access.require(self.call, need)
        return super().call_action()

    def describe_alarms(self) -> ActionResult:
        backend = self.cloudwatch_backend
        for alarm in backend.describe_alarms():
            if (state := state_of(alarm, backend.metric_data, utcnow())) != alarm.state_value:
                alarm.update_state("The sandbox has evaluated it.", "{}", state)
        answer, wanted = super().describe_alarms(), self._get_param("StateValue")
        found: Any = answer.result
        found["MetricAlarms"] = [one for one in found["MetricAlarms"] if wanted in (None, one.state_value)]
        return answer


def state_of(alarm: Any, data: list[Any], now: datetime) -> str:
    """Judge the last periods, as a sliding window. CloudWatch looks further back if data is missing."""
    own = [
        one
        for one in data
        if (one.namespace, one.name) == (alarm.namespace, alarm.metric_name)
        and {(d.name, d.value) for d in one.dimensions} == {(d.name, d.value) for d in alarm.dimensions}
    ]
    period, breaches = timedelta(seconds=int(alarm.period)), []
    for index in range(int(alarm.evaluation_periods)):
        if values := [one.value for one in own if (now - one.timestamp) // period == index]:
            figure = _STATISTICS[alarm.statistic](values)
            breaches.append(_COMPARISONS[alarm.comparison_operator](figure, float(alarm.threshold)))
        elif alarm.treat_missing_data in ("breaching", "notBreaching"):
            breaches.append(alarm.treat_missing_data == "breaching")
    if not breaches:
        return str(alarm.state_value) if alarm.treat_missing_data == "ignore" else "INSUFFICIENT_DATA"
    return "ALARM" if all(breaches) else "OK"


def refused(error: Refusal, environ: dict[str, Any]) -> Response:
    """Return an error in the protocol of the request."""
    if environ.get("HTTP_SMITHY_PROTOCOL") != CBOR:
        return error.response("monitoring" if "HTTP_X_AMZ_TARGET" in environ else "sts")
    body = cbor.dumps({"__type": error.code, "message": error.message})
    return Response(body, error.status, {"smithy-protocol": CBOR}, content_type="application/cbor")
