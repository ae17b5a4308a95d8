"""Puts the stack's tags on every AWS resource of a cluster that takes them."""

from typing import cast

import pulumi

# An object takes only ten, and is charged for each. A group's are a list, which machines.py makes.
_EXEMPT = ("aws:s3/bucketObjectv2:BucketObjectv2", "aws:autoscaling/group:Group")


def tagging(tags: dict[str, str]) -> pulumi.ResourceOptions:
    def add_tags(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
        if not args.type_.startswith("aws:") or "tags" not in args.props or args.type_ in _EXEMPT:
            return None
        own = cast("dict[str, str] | None", args.props["tags"])  # Keelson's are never outputs
        tagged = {**args.props, "tags": tags | (own or {})}
        return pulumi.ResourceTransformationResult(tagged, args.opts)

    return pulumi.ResourceOptions(transformations=[add_tags] if tags else None)
