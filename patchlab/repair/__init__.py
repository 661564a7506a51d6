"""The `repair` tool. It runs inside a sandbox, and the rest of Patchlab never imports it."""
