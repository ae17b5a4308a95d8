"""Provides stand-ins for Pulumi's provider plugins, for hosts that lack the native ones."""
