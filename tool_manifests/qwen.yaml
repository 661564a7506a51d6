name: qwen
display_name: Qwen Code
base_image: debian:trixie-slim
image_user: patchlab
dockerfile:
  standalone: true
  npm: ["@qwen-code/qwen-code@0.24.4"]
  environment:
    QWEN_USAGE_STATISTICS_ENABLED: false
    QWEN_CODE_SUPPRESS_YOLO_WARNING: 1
authentication:
  method: environment_variables
  variable_names: [DASHSCOPE_API_KEY, OPENAI_API_KEY]
  any_of: true
passed_variables: [DASHSCOPE_BASE_URL, OPENAI_BASE_URL, OPENAI_MODEL, QWEN_MODEL]
hosts: []
keys:
  - variable: DASHSCOPE_API_KEY
    headers: [authorization]
    hosts: [dashscope.aliyuncs.com]
    url_variables: [DASHSCOPE_BASE_URL]
  - variable: OPENAI_API_KEY
    headers: [authorization]
    hosts: [api.openai.com]
    url_variables: [OPENAI_BASE_URL]
launch_command: [sh, /opt/patchlab/start.sh]
prompt_command: [sh, /opt/patchlab/start.sh, "--prompt={prompt}"]
continue_command: [sh, /opt/patchlab/start.sh, --continue]
continue_prompt_command: [sh, /opt/patchlab/start.sh, --continue, "--prompt={prompt}"]
faults:  # It waits minutes between tries, so it may be at its timeout before it gives up.
  rate_limit: '^Retrying in \d+s \(attempt ([2-9]|\d\d+)/\d+\): \[API Error: 429\b'
validation:
  command: [qwen, --version]
first_run_files:
  # Skills that it wrote by itself would be in the patch. Its package's ripgrep is not executable.
  - path: ~/.qwen/settings.json
    content: |
      {
        "general": {"enableAutoUpdate": false},
        "memory": {"enableAutoSkill": false},
        "security": {"auth": {"selectedType": "openai"}},
        "tools": {"useRipgrep": false},
        "ui": {"enableUserFeedback": false, "enableWelcomeBack": false}
      }
  - path: /opt/patchlab/start.sh
    content: |
      # It reads only OpenAI's variables, and each key must go to its own provider.
      if [ -n "$DASHSCOPE_API_KEY" ]; then
          export OPENAI_API_KEY="$DASHSCOPE_API_KEY"
          export OPENAI_BASE_URL="${DASHSCOPE_BASE_URL:-https://dashscope.aliyuncs.com/compatible-mode/v1}"
      else
          export OPENAI_BASE_URL="${OPENAI_BASE_URL:-https://api.openai.com/v1}"
      fi
      exec qwen --yolo "$@"
personal_files:
  - {host: ~/.qwen/QWEN.md, container: ~/.qwen/QWEN.md}
  - {host: ~/.qwen/rules, container: ~/.qwen/rules}
  - {host: ~/.qwen/agents, container: ~/.qwen/agents}
  - {host: ~/.qwen/commands, container: ~/.qwen/commands}
  - {host: ~/.qwen/skills, container: ~/.qwen/skills}
  - {host: ~/.agents/skills, container: ~/.agents/skills}
briefing:
  files:
    - {path: ~/.qwen/rules/patchlab.md, content: "{briefing}"}
activity:
  files:  # Not titles, since it sets the idle one before it reads any keys.
    - path: /etc/qwen-code/settings.json
      content: |
        {"hooks": {
          "SessionStart": [
            {"matcher": "startup|resume|clear",
             "hooks": [{"type": "command", "command": "/patchlab/activity ready"}]}
          ],
          "UserPromptSubmit": [{"hooks": [{"type": "command", "command": "/patchlab/activity working"}]}],
          "Notification": [
            {"matcher": "permission_prompt", "hooks": [{"type": "command", "command": "/patchlab/activity waiting"}]},
            {"matcher": "idle_prompt", "hooks": [{"type": "command", "command": "/patchlab/activity idle"}]}
          ],
          "PostToolUse": [{"hooks": [{"type": "command", "command": "/patchlab/activity working"}]}]
        }}
send_keys: {dismiss: "\e"}
work_paths: [~/.qwen/plans]
litter: [.qwen/tmp/]
extractable_artifacts:
  - {name: conversations, container_path: ~/.qwen/projects, type: directory, archive_subpath: projects}
  - {name: memories, container_path: ~/.qwen/memories, type: directory, archive_subpath: memories}
