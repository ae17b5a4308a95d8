"""Checks that the account lets the issuer's bucket be public, and waits for it to take its policy."""

from collections.abc import Iterator

from botocore.exceptions import ClientError

from ...protocol.bucket import error_code
from ...render.names import Names
from ..access import Aws
from ..connection import ClusterConnection
from ..waiting import Pending, wait_until
from .outcomes import Outcome, Verdict

SECONDS = 120
FIX = (
    "Turn off BlockPublicPolicy and RestrictPublicBuckets for the account (`aws s3control "
    "put-public-access-block`), or do without iam.serviceAccounts, iam.publishIssuer and the add-ons that "
    "call AWS"
)


def check_account(aws: Aws, names: Names) -> Iterator[Outcome]:
    try:
        answer = aws.client("s3control", is_optional=True).get_public_access_block(AccountId=names.account)
    except ClientError as error:
        if error_code(error) != "NoSuchPublicAccessBlockConfiguration":
            raise
        answer = {}
    block = answer.get("PublicAccessBlockConfiguration", {})
    if block.get("BlockPublicPolicy") or block.get("RestrictPublicBuckets"):
        text = (
            "the account blocks public buckets, and IAM must read the service-account issuer's keys from one"
        )
        yield Outcome(Verdict.FAILS, f"{text}. {FIX}")
    else:
        yield Outcome(Verdict.OK, "the issuer's bucket may be public")


def put_public_policy(connection: ClusterConnection, bucket: str, policy: str) -> None:
    """Set the policy once S3 has noticed that the bucket's block is lifted. The provider tries once."""

    def attempt() -> dict[str, Pending]:
        try:
            connection.aws.client("s3").put_bucket_policy(Bucket=bucket, Policy=policy)
        except ClientError as error:
            if error_code(error) != "AccessDenied":
                raise
            details = [str(error), f"If the account blocks public buckets: {FIX}"]
            return {bucket: Pending("refuses a public policy", lambda: details)}
        return {}

    wait_until("the issuer's bucket to take its policy", attempt, SECONDS, connection.say, pause=2)
