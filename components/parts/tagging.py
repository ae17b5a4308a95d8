"""Puts the stack's tags on every AWS resource of a cluster that takes them."""

from typing import Any, cast

import pulumi

_OBJECT, _GROUP = "aws:s3/bucketObjectv2:BucketObjectv2", "aws:autoscaling/group:Group"
MOST_OBJECT_TAGS = 10


def tagging(tags: dict[str, str]) -> pulumi.ResourceOptions:
    """Return the options that add the tags. Objects get none, as each costs; machines.py tags the groups."""
    defaults = (pulumi.Config("aws").get_object("defaultTags") or {}).get("tags", {})
    has_too_many = len(defaults) > MOST_OBJECT_TAGS

    def add_tags(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
        if args.type_ == _OBJECT and has_too_many:
            untagged: dict[str, Any] = {**args.props, "override_provider": {"default_tags": {"tags": {}}}}
            return pulumi.ResourceTransformationResult(untagged, args.opts)
        if not (tags and args.type_.startswith("aws:") and "tags" in args.props) or args.type_ in (
            _OBJECT,
            _GROUP,
        ):
            return None
        own = cast("dict[str, str] | None", args.props["tags"])  # Keelson's are never outputs
        tagged = {**args.props, "tags": tags | (own or {})}
        return pulumi.ResourceTransformationResult(tagged, args.opts)

    return pulumi.ResourceOptions(transformations=[add_tags] if tags or has_too_many else None)
