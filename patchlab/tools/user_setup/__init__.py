"""The user's own settings, hooks, plugins and MCP servers for a tool, read without their secrets."""
