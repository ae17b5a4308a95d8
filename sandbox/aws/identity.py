"""The account's id and the operator's keys. This module doesn't import moto, so it loads quickly."""

ACCOUNT_ID = "123456789012"

OPERATOR_CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "SANDBOXOPERATOR00000",
    "AWS_SECRET_ACCESS_KEY": "valid-only-in-the-sandbox",
}
