name: claude
display_name: Claude Code
base_image: debian:trixie-slim
image_user: patchlab
dockerfile:
  standalone: true
  npm: ["@anthropic-ai/claude-code@2.1.358"]
  environment:
    DISABLE_AUTOUPDATER: 1
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1
authentication:
  method: environment_variables
  variable_names: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN]
  any_of: true
passed_variables: [ANTHROPIC_BASE_URL, ANTHROPIC_MODEL]
hosts: [api.anthropic.com, platform.claude.com]
keys:
  - variable: ANTHROPIC_API_KEY
    headers: [x-api-key]
    hosts: [api.anthropic.com]
    url_variables: [ANTHROPIC_BASE_URL]
  - variable: ANTHROPIC_AUTH_TOKEN
    headers: [authorization]
    hosts: [api.anthropic.com]
    url_variables: [ANTHROPIC_BASE_URL]
  - variable: CLAUDE_CODE_OAUTH_TOKEN
    headers: [authorization]
    hosts: [api.anthropic.com]
    url_variables: [ANTHROPIC_BASE_URL]
login:
  command: [claude, auth, login]
  files: [~/.claude/.credentials.json]
launch_command: [sh, /opt/patchlab/start.sh, new]
prompt_command: [sh, /opt/patchlab/start.sh, new, --print, --, "{prompt}"]
continue_command: [sh, /opt/patchlab/start.sh, continue]
continue_prompt_command: [sh, /opt/patchlab/start.sh, continue, --print, --, "{prompt}"]
cost_pattern: '"total_cost_usd": ?([0-9.e-]+)'  # With --output-format json.
tokens_pattern: '"usage":\{(?=.*?"input_tokens":(\d+))(?=.*?"output_tokens":(\d+))(?=.*?"cache_creation_input_tokens":(\d+))(?=.*?"cache_read_input_tokens":(\d+))'
faults:
  auth: '^(Failed to authenticate\. )?API Error: 40[13]\b'
  rate_limit: '^API Error: (Request rejected \()?429\b'
  outage: '^API Error: (5\d\d\b|Connection )'
validation:
  command: [claude, --version]
first_run_files:
  - path: ~/.claude/settings.json
    content: |
      {"skipDangerousModePermissionPrompt": true}
  - path: ~/.claude.json
    content: |
      {"hasCompletedOnboarding": true, "projects": {"/home/patchlab/workspace": {"hasTrustDialogAccepted": true}}}
  - path: /opt/patchlab/start.sh
    content: |
      # Claude asks before it uses a key whose last 20 characters it has not recorded.
      [ -z "$ANTHROPIC_API_KEY" ] || /opt/patchlab/node/bin/node -e '
        const file = `${process.env.HOME}/.claude.json`;
        const customApiKeyResponses = { approved: [process.env.ANTHROPIC_API_KEY.trim().slice(-20)], rejected: [] };
        fs.writeFileSync(file, JSON.stringify({ ...require(file), customApiKeyResponses }));'
      mode=$1
      shift
      # --continue overlooks the conversations of --print, and fails if it finds none.
      if [ "$mode" = continue ]; then
          latest=$(ls -t ~/.claude/projects/*-workspace/*.jsonl 2>/dev/null |
              xargs -r grep -l '"type":"user"' | head -n 1)
          [ -z "$latest" ] || set -- --resume "$(basename "$latest" .jsonl)" "$@"
      fi
      exec claude --dangerously-skip-permissions "$@"
personal_files:
  - {host: ~/.claude/CLAUDE.md, container: ~/.claude/CLAUDE.md}
  - {host: ~/.claude/rules, container: ~/.claude/rules}
  - {host: ~/.claude/skills, container: ~/.claude/skills}
  - {host: ~/.claude/commands, container: ~/.claude/commands}
  - {host: ~/.claude/agents, container: ~/.claude/agents}
user_setup:
  moved_to: {~/.claude: $CLAUDE_CONFIG_DIR, ~/.claude.json: $CLAUDE_CONFIG_DIR/.claude.json}
  settings:
    - path: ~/.claude/settings.json
      without:
        - apiKeyHelper
        - aws*
        - gcp*
        - otelHeadersHelper
        - forceLogin*
        - sandbox
        - minimumVersion
        - plansDirectory
        - autoMemoryDirectory
        - permissions.defaultMode
        - permissions.disableBypassPermissionsMode
        - env.ANTHROPIC_*_URL
        - env.ANTHROPIC_CUSTOM_HEADERS
        - env.CLAUDE_CODE_USE_*
        - env.CLAUDE_CODE_CLIENT_*
        - env.CLAUDE_CONFIG_DIR
      dependent:
        env.ANTHROPIC_BASE_URL: [model, env.*_MODEL]
        env.CLAUDE_CODE_USE_[BVF]*: [model, env.*_MODEL]
      entries: [hooks.*.*.hooks.*, statusLine, fileSuggestion, extraKnownMarketplaces.*]
      variables: [env.*]
    - path: ~/.claude.json
      projects: projects
      only: [mcpServers, theme, editorMode, projects.*.mcpServers, projects.*.disabledMcpServers]
      servers: [mcpServers.*, projects.*.mcpServers.*]
    - {path: ~/.claude/keybindings.json}
    - {path: ~/.claude/plugins/installed_plugins.json, entries: [plugins.*.*], resumed: false}
    - {path: ~/.claude/plugins/known_marketplaces.json, entries: ["*"], resumed: false}
  scripts: [~/.claude/hooks, ~/.claude/output-styles]
  plugins: [~/.claude/plugins/cache/*/*, ~/.claude/plugins/marketplaces/*]
  server_fields: {logins: [oauth, headersHelper]}
  references: ["${NAME}"]
briefing:
  files:
    - {path: /etc/claude-code/CLAUDE.md, content: "{briefing}"}
activity:
  scrollback_variables: {CLAUDE_CODE_DISABLE_ALTERNATE_SCREEN: "1"}
  titles: {working: '^[\u2800-\u28ff\u25d0-\u25d3] ', idle: '^\u2733 '}
  files:
    - path: /patchlab/asking.sh  # Dismissing a question runs no hook, and leaves the title as it is.
      content: |
        # The log also has each request, which repeats an earlier interruption.
        exec /patchlab/activity waiting '"type":"user".*"text":"\[Request interrupted by user' \
            "$HOME/.claude/projects/*/*.jsonl"
    - path: /etc/claude-code/managed-settings.d/patchlab-activity.json
      content: |
        {"hooks": {
          "SessionStart": [
            {"matcher": "startup|resume|clear",
             "hooks": [{"type": "command", "command": "/patchlab/activity ready"}]}
          ],
          "UserPromptSubmit": [{"hooks": [{"type": "command", "command": "/patchlab/activity working"}]}],
          "PreToolUse": [
            {"matcher": "AskUserQuestion|ExitPlanMode",
             "hooks": [{"type": "command", "command": "sh /patchlab/asking.sh"}]}
          ],
          "PermissionRequest": [{"hooks": [{"type": "command", "command": "sh /patchlab/asking.sh"}]}],
          "Notification": [
            {"matcher": "permission_prompt|elicitation_dialog",
             "hooks": [{"type": "command", "command": "sh /patchlab/asking.sh"}]},
            {"matcher": "idle_prompt", "hooks": [{"type": "command", "command": "/patchlab/activity idle"}]}
          ],
          "PostToolUse": [{"hooks": [{"type": "command", "command": "/patchlab/activity working"}]}],
          "PostToolUseFailure": [{"hooks": [{"type": "command", "command": "/patchlab/activity working"}]}],
          "Stop": [{"hooks": [{"type": "command", "command": "/patchlab/activity idle"}]}],
          "StopFailure": [{"hooks": [{"type": "command", "command": "/patchlab/activity idle"}]}]
        }}
send_keys: {dismiss: "\e"}
work_paths: [~/.claude/plans]
litter: [.claude/settings.local.json]
extractable_artifacts:
  - {name: conversations, container_path: ~/.claude/projects, type: directory, archive_subpath: projects}
  - {name: memories, container_path: ~/.claude/agent-memory, type: directory, archive_subpath: agent-memory}
