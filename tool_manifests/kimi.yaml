name: kimi
display_name: Kimi Code
base_image: debian:trixie-slim
image_user: patchlab
configuration_directory_name: .kimi-code
dockerfile:
  npm: ["@moonshot-ai/kimi-code@2.1.0"]
  install:  # Or its searches would need a download.
    - if ! command -v rg && { command -v apt-get || command -v apk; }; then sh /opt/patchlab/prepare.sh packages ripgrep; fi
  environment:
    KIMI_CODE_NO_AUTO_UPDATE: 1
    KIMI_DISABLE_TELEMETRY: 1
    KIMI_CODE_DANGEROUS_COMMAND_GUARD: false
authentication:
  method: environment_variables
  variable_names: [KIMI_MODEL_API_KEY]
  any_of: true
passed_variables: [KIMI_MODEL_NAME, KIMI_MODEL_BASE_URL, KIMI_MODEL_PROVIDER_TYPE, KIMI_MODEL_MAX_CONTEXT_SIZE]
hosts: []
keys:
  - variable: KIMI_MODEL_API_KEY
    headers: [authorization, x-api-key]
    hosts: [api.moonshot.ai]
    url_variables: [KIMI_MODEL_BASE_URL]
login:
  command: [sh, /opt/patchlab/login.sh]
  # One for each region.
  files: [~/.kimi-code/credentials/kimi-code.json, ~/.kimi-code/credentials/kimi-code-env-0e4f99c69cc27850.json]
  hosts: [api.kimi.com, auth.kimi.com, api.kimi.ai, auth.kimi.ai]
# With nothing to continue, this begins a conversation at once. Otherwise no hook would say that it is ready.
launch_command: [sh, /opt/patchlab/start.sh, --yolo, --continue]
prompt_command: [sh, /opt/patchlab/start.sh, "--prompt={prompt}"]
continue_command: [sh, /opt/patchlab/start.sh, --yolo, --continue]
continue_prompt_command: [sh, /opt/patchlab/start.sh, --continue, "--prompt={prompt}"]
faults:
  auth: '^error: failed to run prompt: provider\.auth_error:'
  rate_limit: '^error: failed to run prompt: provider\.rate_limit:'
  outage: '^error: failed to run prompt: provider\.(connection_error|overloaded|api_error: 5\d\d)\b'
validation:
  command: [kimi, --version]
first_run_files:
  - path: ~/.kimi-code/workspace-trust/wd_workspace_b0af9fa33653  # Named after the SHA-256 of the path.
    content: |
      {"root": "/home/patchlab/workspace", "trustedAt": 0}
  - path: ~/.kimi-code/tui.toml
    content: |
      disable_feedback_survey = true
  - path: /opt/patchlab/login.sh
    content: |
      printf 'Which region: global (kimi.ai) or mainland-cn (kimi.com)? '
      read -r region
      kimi login --region "$region"
  - path: /opt/patchlab/start.sh
    content: |
      if [ -n "$KIMI_MODEL_API_KEY" ]; then
          : "${KIMI_MODEL_NAME:?set it to the model to use with KIMI_MODEL_API_KEY}"
      else
          unset KIMI_MODEL_NAME
          # Given a token, `login` only writes the plan's models to config.toml. That file has hooks, so labs do not share it.
          [ ! -s ~/.kimi-code/credentials/kimi-code.json ] || region=mainland-cn
          [ ! -s ~/.kimi-code/credentials/kimi-code-env-0e4f99c69cc27850.json ] || region=global
          [ -z "$region" ] || timeout 30 kimi login --region "$region" </dev/null >&2
      fi
      exec kimi "$@"
personal_files:
  - {host: ~/.kimi-code/AGENTS.md, container: ~/.kimi-code/AGENTS.md}
  - {host: ~/.kimi-code/agents, container: ~/.kimi-code/agents}
  - {host: ~/.kimi-code/skills, container: ~/.kimi-code/skills}
  - {host: ~/.agents/skills, container: ~/.agents/skills}
briefing:
  files:
    - {path: ~/.agents/AGENTS.md, content: "{briefing}"}
activity:
  files:
    - path: ~/.kimi-code/config.toml
      content: |
        hooks = [
          {event = "SessionStart", command = "/patchlab/activity ready"},
          {event = "UserPromptSubmit", command = "/patchlab/activity working"},
          {event = "PreToolUse", matcher = "AskUserQuestion", command = "/patchlab/activity waiting"},
          {event = "PermissionRequest", command = "/patchlab/activity waiting"},
          {event = "PermissionResult", command = "/patchlab/activity working"},
          {event = "PostToolUse", matcher = "AskUserQuestion", command = "/patchlab/activity working"},
          {event = "Stop", command = "/patchlab/activity idle"},
          {event = "StopFailure", command = "/patchlab/activity idle"},
          {event = "Interrupt", command = "/patchlab/activity idle"},
        ]
send_keys: {dismiss: "\e"}
litter: [.kimi-code/local.toml]
extractable_artifacts:
  - {name: conversations, container_path: ~/.kimi-code/sessions, type: directory, archive_subpath: sessions}
