"""An MCP server on stdio, through which an agent on the host hands work to sandboxed ones."""
