name: copilot
display_name: GitHub Copilot CLI
base_image: debian:trixie-slim
image_user: patchlab
dockerfile:
  standalone: true
  npm: ["@github/copilot@1.0.102"]
  environment:
    COPILOT_ALLOW_ALL: true
    COPILOT_AUTO_UPDATE: false
authentication:
  method: environment_variables
  # Not GH_TOKEN or GITHUB_TOKEN, which can usually push. `-e GH_TOKEN` passes one on.
  variable_names: [COPILOT_GITHUB_TOKEN, COPILOT_PROVIDER_API_KEY]
  any_of: true
passed_variables: [COPILOT_MODEL, COPILOT_PROVIDER_BASE_URL, COPILOT_PROVIDER_TYPE, COPILOT_OFFLINE, COPILOT_GH_HOST]
hosts: [api.github.com, "*.githubcopilot.com"]
keys:
  - variable: COPILOT_GITHUB_TOKEN
    headers: [authorization]
    hosts:
      - api.github.com
      - api.githubcopilot.com
      - api.individual.githubcopilot.com
      - api.business.githubcopilot.com
      - api.enterprise.githubcopilot.com
    placeholder: github_pat_patchlab_placeholder  # Copilot goes by a token's prefix.
  - variable: COPILOT_PROVIDER_API_KEY
    headers: [authorization, x-api-key, api-key]
    url_variables: [COPILOT_PROVIDER_BASE_URL]
login:
  command: [copilot, login, --device-code]
  files: [~/.copilot/config.json]
launch_command: [copilot, --allow-all]
prompt_command: [copilot, --allow-all, "--prompt={prompt}"]
continue_command: [copilot, --allow-all, --continue]
continue_prompt_command: [copilot, --allow-all, --continue, "--prompt={prompt}"]
faults:
  auth: '^Authentication failed with provider '
  rate_limit: '^Failed to get response from the AI model;.* Last error: 429\b'
  outage: '^Failed to get response from the AI model;.* Last error: (5\d\d\b|Failed native model HTTP request)'
validation:
  command: [copilot, --version]
first_run_files:
  - path: ~/.copilot/settings.json  # A container has no keychain.
    content: |
      {"storeTokenPlaintext": true}
personal_files:
  - {host: ~/.copilot/copilot-instructions.md, container: ~/.copilot/copilot-instructions.md}
  - {host: ~/.copilot/agents, container: ~/.copilot/agents}
  - {host: ~/.copilot/skills, container: ~/.copilot/skills}
  - {host: ~/.agents/skills, container: ~/.agents/skills}
user_setup:
  moved_to: {~/.copilot: $COPILOT_HOME}
  settings:
    - path: ~/.copilot/settings.json
      without: [sandbox, autoUpdate*, proxy*, permissions.disableBypassPermissionsMode]
      entries: [hooks.*.*, statusLine, extraKnownMarketplaces.*]
    - {path: ~/.copilot/mcp-config.json, servers: [mcpServers.*]}
    - {path: ~/.copilot/hooks/*.json, entries: [hooks.*.*]}
  scripts: [~/.copilot/hooks]
  unsupported: [~/.copilot/installed-plugins/*]  # They are listed in the file that has the login.
  server_fields: {logins: [oauth, oauthClientId, oidc]}
  references: ["${NAME}", $NAME]
briefing:
  files:
    - {path: ~/.copilot/instructions/patchlab.instructions.md, content: "{briefing}"}
activity:
  titles: {idle: GitHub Copilot}  # Its first hook comes only with the first prompt.
  files:
    - path: /patchlab/turn.sh  # A turn that is interrupted, or fails, ends without a hook.
      content: |
        exec /patchlab/activity working '^[{]"type":"(abort|session[.]error)"' "$HOME/.copilot/session-state/*/events.jsonl"
    - path: ~/.copilot/hooks/patchlab-activity.json
      content: |
        {"version": 1, "hooks": {
          "userPromptSubmitted": [{"type": "command", "bash": "sh /patchlab/turn.sh"}],
          "notification": [
            {"type": "command", "matcher": "permission_prompt|elicitation_dialog", "bash": "/patchlab/activity waiting"}
          ],
          "postToolUse": [{"type": "command", "bash": "/patchlab/activity working"}],
          "postToolUseFailure": [{"type": "command", "bash": "/patchlab/activity working"}],
          "agentStop": [{"type": "command", "bash": "/patchlab/activity idle"}]
        }}
send_keys: {dismiss: "\e"}
extractable_artifacts:
  - {name: conversations, container_path: ~/.copilot/session-state, type: directory, archive_subpath: session-state}
