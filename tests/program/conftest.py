import logging
import warnings

import pulumi_aws
from pulumi.runtime import resource
from pulumi.runtime.proto import source_pb2

# The SDK warns of each deprecated class as it loads the module, whether or not the class is used.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    _ = pulumi_aws.s3.Bucket

# The SDK sends the call stack with each resource. No test reads it, and pytest's is deep and slow to collect.
resource._get_stack_trace = source_pb2.StackTrace

# As in Pulumi's language host: after a program's error, asyncio would log it again for every resource.
logging.getLogger("asyncio").setLevel(logging.CRITICAL)
