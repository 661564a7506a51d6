name: gemini
display_name: Gemini CLI
base_image: debian:trixie-slim
image_user: patchlab
dockerfile:
  standalone: true
  npm: ["@google/gemini-cli@0.72.0"]
  environment:
    GEMINI_CLI_TRUST_WORKSPACE: true
    NO_BROWSER: true
authentication:
  method: environment_variables
  variable_names: [GEMINI_API_KEY]
  any_of: true
passed_variables: [GOOGLE_GEMINI_BASE_URL, GEMINI_MODEL, GOOGLE_CLOUD_PROJECT]
hosts: [generativelanguage.googleapis.com, cloudcode-pa.googleapis.com, oauth2.googleapis.com]
keys:
  - variable: GEMINI_API_KEY
    headers: [x-goog-api-key]
    hosts: [generativelanguage.googleapis.com]
    url_variables: [GOOGLE_GEMINI_BASE_URL]
login:
  command: [env, -u, GEMINI_API_KEY, sh, /opt/patchlab/start.sh, new]
  files: [~/.gemini/oauth_creds.json]
launch_command: [sh, /opt/patchlab/start.sh, new]
prompt_command: [sh, /opt/patchlab/start.sh, new, "--prompt={prompt}"]
continue_command: [sh, /opt/patchlab/start.sh, continue]
continue_prompt_command: [sh, /opt/patchlab/start.sh, continue, "--prompt={prompt}"]
faults:  # It retries for minutes, so it may be at its timeout before it gives up.
  auth: '^An unexpected critical error occurred: .*\(Status: 40[13]\)'
  rate_limit: '^(An unexpected critical error occurred: .*\(Status:|Attempt ([3-9]|\d\d+) failed with status) 429\b'
  outage: '^(An unexpected critical error occurred: (terminated|.*\(Status: 5)|Attempt ([3-9]|\d\d+) failed with status 5)'
validation:
  command: [gemini, --version]
first_run_files:
  - path: ~/.gemini/settings.json
    content: |
      {
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        "security": {"auth": {"selectedType": "oauth-personal"}}
      }
  - path: /opt/patchlab/start.sh
    content: |
      [ -z "$GEMINI_API_KEY" ] || sed -i s/oauth-personal/gemini-api-key/ ~/.gemini/settings.json
      mode=$1
      shift
      # --resume fails if no conversation has a prompt in it.
      if [ "$mode" = continue ] && grep -qsE '"type": ?"user"' ~/.gemini/tmp/workspace/chats/session-*; then
          set -- --resume latest "$@"
      fi
      exec gemini --yolo "$@"
personal_files:
  - {host: ~/.gemini/GEMINI.md, container: ~/.gemini/GEMINI.md}
  - {host: ~/.gemini/commands, container: ~/.gemini/commands}
  - {host: ~/.gemini/skills, container: ~/.gemini/skills}
  - {host: ~/.agents/skills, container: ~/.agents/skills}
user_setup:
  moved_to: {~/.gemini: $GEMINI_CLI_HOME/.gemini, ~/.agents: $GEMINI_CLI_HOME/.agents}
  settings:
    - path: ~/.gemini/settings.json
      without:
        - security.auth
        - selectedAuthType
        - security.disableYoloMode
        - security.folderTrust
        - security.toolSandboxing
        - tools.sandbox*
        - sandbox
        - general.defaultApprovalMode
        - admin
        - ide
        - telemetry
      entries: [hooks.*.*.hooks.*, tools.discoveryCommand, tools.callCommand, mcp.serverCommand]
      servers: [mcpServers.*]
  scripts: [~/.gemini/hooks, ~/.gemini/policies]
  plugins: [~/.gemini/extensions/*]
  server_fields: {urls: [httpUrl, url], logins: [oauth, authProviderType]}
  references: ["${NAME}", $NAME]
briefing:
  files:
    - path: ~/.gemini/extensions/patchlab/gemini-extension.json
      content: '{"name": "patchlab", "version": "1.0.0", "contextFileName": "GEMINI.md"}'
    - {path: ~/.gemini/extensions/patchlab/GEMINI.md, content: "{briefing}"}
activity:
  titles: {waiting: '^\u270b', working: '^[\u2726\u23f2]', idle: '^\u25c7'}
  files:
    # In the briefing's extension, since Gemini ignores system-wide settings that root does not own.
    - path: ~/.gemini/extensions/patchlab/hooks/hooks.json
      content: |
        {"hooks": {
          "SessionStart": [{"hooks": [{"type": "command", "command": "/patchlab/activity ready"}]}],
          "BeforeAgent": [{"hooks": [{"type": "command", "command": "/patchlab/activity working"}]}],
          "Notification": [{"hooks": [{"type": "command", "command": "/patchlab/activity waiting"}]}],
          "AfterTool": [{"hooks": [{"type": "command", "command": "/patchlab/activity working"}]}],
          "AfterAgent": [{"hooks": [{"type": "command", "command": "/patchlab/activity idle"}]}]
        }}
send_keys: {dismiss: "\e"}
extractable_artifacts:
  - {name: conversations, container_path: ~/.gemini/tmp/workspace/chats, type: directory, archive_subpath: chats}
  - {name: plans and memories, container_path: ~/.gemini/tmp/workspace, type: directory, archive_subpath: project}
