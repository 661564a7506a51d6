name: codex
display_name: Codex CLI
base_image: debian:trixie-slim
image_user: patchlab
dockerfile:
  standalone: true
  npm: ["@openai/codex@0.177.3"]
authentication:
  method: environment_variables
  variable_names: [OPENAI_API_KEY, CODEX_API_KEY]
  any_of: true
passed_variables: [OPENAI_BASE_URL]
hosts: [api.openai.com, auth.openai.com, chatgpt.com]
keys:
  - variable: OPENAI_API_KEY
    headers: [authorization]
    hosts: [api.openai.com]
    url_variables: [OPENAI_BASE_URL]
  - variable: CODEX_API_KEY
    headers: [authorization]
    hosts: [api.openai.com]
    url_variables: [OPENAI_BASE_URL]
login:
  command: [codex, login, --device-auth]
  files: [~/.codex/auth.json]
launch_command: [sh, /opt/patchlab/start.sh, --no-daemon]
prompt_command: [sh, /opt/patchlab/start.sh, exec, --, "{prompt}"]
continue_command: [sh, /opt/patchlab/start.sh, resume, --last, --include-non-interactive, --no-daemon]
continue_prompt_command: [sh, /opt/patchlab/start.sh, exec, resume, --last, --, "{prompt}"]
tokens_pattern: '(?m)^tokens used\s+([0-9,]+)'
faults:
  auth: '^ERROR: unexpected status 40[13]\b'
  rate_limit: '^ERROR: (unexpected status|exceeded retry limit, last status:) 429\b'
  outage: '^ERROR: ((unexpected status|exceeded retry limit, last status:) 5\d\d\b|stream disconnected)'
validation:
  command: [codex, --version]
first_run_files:
  - path: ~/.codex/config.toml
    content: |
      approval_policy = "never"
      sandbox_mode = "danger-full-access"
      check_for_update_on_startup = false
      cli_auth_credentials_store = "file"

      [projects."/home/patchlab/workspace"]
      trust_level = "trusted"
  - path: /opt/patchlab/start.sh
    content: |
      # The built-in provider takes a key only from auth.json, which belongs to the shared login.
      key=${CODEX_API_KEY:+CODEX_API_KEY}
      key=${key:-${OPENAI_API_KEY:+OPENAI_API_KEY}}
      if [ -n "$key" ] && ! grep -q '^model_provider' ~/.codex/config.toml; then
          sed -i '1i model_provider = "key"' ~/.codex/config.toml
          cat >>~/.codex/config.toml <<END

      [model_providers.key]
      name = "OpenAI"
      base_url = "${OPENAI_BASE_URL:-https://api.openai.com/v1}"
      env_key = "$key"
      wire_api = "responses"
      END
      fi
      # It would stop at a dialog for your hooks and the repository's. It starts the repository's servers unasked anyway.
      exec codex --dangerously-bypass-hook-trust "$@"
personal_files:
  - {host: ~/.codex/AGENTS.md, container: ~/.codex/AGENTS.md}
  - {host: ~/.codex/prompts, container: ~/.codex/prompts}
  - {host: ~/.codex/skills, container: ~/.codex/skills}
  - {host: ~/.agents/skills, container: ~/.agents/skills}
user_setup:
  moved_to: {~/.codex: $CODEX_HOME}
  settings:
    - path: ~/.codex/config.toml
      without:
        - model_provider*
        - oss_provider
        - "*_base_url"
        - forced_*
        - profile*
        - projects
        - sandbox_*
        - "*permissions"
        - "*_file"
        - model_catalog_json
        - log_dir
        - sqlite_home
        - otel
        - hooks.state
        - shell_environment_policy.inherit  # Commands need the gateway's variables.
        - shell_environment_policy.include_only
      dependent:
        model_providers: [model, review_model]
        oss_provider: [model, review_model]
      entries: [notify, hooks.*.*.hooks.*, agents.*, skills.config.*, marketplaces.*]
      servers: [mcp_servers.*]
      variables: [shell_environment_policy.set.*]
    - {path: ~/.codex/hooks.json, entries: [hooks.*.*.hooks.*]}
  scripts: [~/.codex/hooks, ~/.codex/rules, ~/.codex/agents]
  plugins: [~/.codex/plugins/cache/*/*]
  server_fields:
    headers: http_headers
    header_variables: env_http_headers
    bearer_variable: bearer_token_env_var
    passed_variables: env_vars
    logins: [oauth, http_headers_helper]
briefing:
  files:
    - {path: /etc/codex/config.toml, content: "developer_instructions = {briefing_json}\n"}
activity:
  titles: {waiting: '^(\W )?\[ . \] Action Required', working: '^(\W )?[\u2800-\u28ff]', idle: .}
  files:
    - path: /etc/codex/hooks.json
      content: |
        {"hooks": {
          "UserPromptSubmit": [{"hooks": [{"type": "command", "command": "/patchlab/activity working"}]}],
          "PreToolUse": [
            {"matcher": "request_user_input",
             "hooks": [{"type": "command", "command": "/patchlab/activity waiting"}]}
          ],
          "PermissionRequest": [{"hooks": [{"type": "command", "command": "/patchlab/activity waiting"}]}],
          "PostToolUse": [{"hooks": [{"type": "command", "command": "/patchlab/activity working"}]}],
          "Stop": [{"hooks": [{"type": "command", "command": "/patchlab/activity idle"}]}],
          "Interrupt": [{"hooks": [{"type": "command", "command": "/patchlab/activity idle"}]}]
        }}
send_keys: {dismiss: "\e"}
extractable_artifacts:
  - {name: conversations, container_path: ~/.codex/sessions, type: directory, archive_subpath: sessions}
  - {name: memories, container_path: ~/.codex/memories, type: directory, archive_subpath: memories}
