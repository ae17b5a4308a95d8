"""Builds the machine image, and serves local copies of the sites that machines download from."""

from . import image, site, tools
from .contents import prepare

__all__ = ["image", "prepare", "site", "tools"]
