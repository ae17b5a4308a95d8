"""Corrects moto's launch templates."""

import re
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult
from moto.ec2.responses import EC2Response

from .identity import ACCOUNT_ID
from .instances import check_user_data
from .paging import page

_CREATOR = f"arn:aws:iam::{ACCOUNT_ID}:root"
_PAGE_SIZE = 200


def _describe(template: Any) -> dict[str, Any]:
    return {
        "LaunchTemplateId": template.id,
        "LaunchTemplateName": template.name,
        "CreateTime": template.create_time,
        "CreatedBy": _CREATOR,
        "DefaultVersionNumber": template.default_version_number,
        "LatestVersionNumber": template.latest_version_number,
        "Tags": template.get_tags(),
    }


class Templates(EC2Response):
    def create_launch_template(self) -> Any:
        """Create a template, keeping its own tags out of its launch data. moto copies them there."""
        self.error_on_dryrun()
        name = self._get_param("LaunchTemplateName")
        if not re.fullmatch(r"[a-zA-Z0-9().\-/_]{3,128}", name):
            message = "A launch template name must be 3 to 128 letters, numbers or - ( ) . / _"
            raise ServiceException("InvalidLaunchTemplateName.MalformedException", message)
        template = self.ec2_backend.create_launch_template(
            name, self._description(), self._data(), self._parse_tag_specification()
        )
        return ActionResult({"LaunchTemplate": _describe(template)})

    def create_launch_template_version(self) -> Any:
        """Create a version, which inherits from its source version if it names one."""
        self._description()
        data = self._data()
        if source := self._get_param("SourceVersion"):
            self.params["LaunchTemplateData"] = self._template().get_version(source).data | data
        return super().create_launch_template_version()

    def modify_launch_template(self) -> Any:
        """Set a template's default version, which may be given as $Latest."""
        self.error_on_dryrun()
        template = self._template()
        version = template.get_version(self._get_param("DefaultVersion", "$Default"))
        template.default_version_number = version.number
        return ActionResult({"LaunchTemplate": _describe(template)})

    def describe_launch_templates(self) -> Any:
        """List templates with their current tags, in pages, refusing an unknown id. moto stops at 15."""
        ids = self._get_param("LaunchTemplateIds", [])
        for template_id in ids:
            self.ec2_backend.get_launch_template(template_id)
        templates = self.ec2_backend.describe_launch_templates(
            self._get_param("LaunchTemplateNames", []), ids, self._filters_from_querystring()
        )
        size, token = self._get_param("MaxResults", _PAGE_SIZE), self._get_param("NextToken")
        return page("LaunchTemplates", [_describe(template) for template in templates], token, size)

    def describe_launch_template_versions(self) -> Any:
        """List all of a template's versions, in pages. moto stops at 15."""
        size, token = self._get_param("MaxResults", _PAGE_SIZE), self._get_param("NextToken")
        self.params["MaxResults"] = 10_000  # as many as a template can have
        found: Any = super().describe_launch_template_versions().result
        return page("LaunchTemplateVersions", found["LaunchTemplateVersions"], token, size)

    def _template(self) -> Any:
        if name := self._get_param("LaunchTemplateName"):
            return self.ec2_backend.get_launch_template_by_name(name)
        return self.ec2_backend.get_launch_template(self._get_param("LaunchTemplateId"))

    def _data(self) -> Any:
        data = self._get_param("LaunchTemplateData", {})
        check_user_data(data.get("UserData") or "")
        return data

    def _description(self) -> Any:
        description = self._get_param("VersionDescription")
        if len(description or "") > 255:
            raise ServiceException("InvalidParameterValue", "VersionDescription is limited to 255 characters")
        return description
