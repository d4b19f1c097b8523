"""MCP servers as sources of tools."""

from .server import McpTools

__all__ = ["McpTools"]
