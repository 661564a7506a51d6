name: pi
display_name: Pi
base_image: debian:trixie-slim
image_user: patchlab
dockerfile:
  standalone: true
  npm: ["@earendil-works/pi-coding-agent@1.11.0"]
  environment:
    PI_OFFLINE: 1  # No update checks or downloads. It still reaches its model.
authentication:
  method: environment_variables
  variable_names: [ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY, DEEPSEEK_API_KEY]
  any_of: true
passed_variables: [ANTHROPIC_BASE_URL, OPENAI_BASE_URL]
hosts: []
keys:
  - variable: ANTHROPIC_API_KEY
    headers: [x-api-key]
    hosts: [api.anthropic.com]
    url_variables: [ANTHROPIC_BASE_URL]
  - variable: OPENAI_API_KEY
    headers: [authorization]
    hosts: [api.openai.com]
    url_variables: [OPENAI_BASE_URL]
  - variable: GEMINI_API_KEY
    headers: [x-goog-api-key]
    hosts: [generativelanguage.googleapis.com]
  - variable: OPENROUTER_API_KEY
    headers: [authorization]
    hosts: [openrouter.ai]
  - variable: DEEPSEEK_API_KEY
    headers: [authorization]
    hosts: [api.deepseek.com]
login:
  command: [sh, /opt/patchlab/login.sh]
  files: [~/.pi/agent/auth.json]
  hosts: [api.openai.com, auth.openai.com, chatgpt.com, api.kimi.com, auth.kimi.com, api.x.ai, auth.x.ai]
launch_command: [sh, /opt/patchlab/start.sh]
prompt_command: [sh, /opt/patchlab/print.sh, "{prompt}"]
continue_command: [sh, /opt/patchlab/start.sh, --continue]
continue_prompt_command: [sh, /opt/patchlab/print.sh, "{prompt}", --continue]
validation:
  command: [pi, --version]
first_run_files:
  - path: /opt/patchlab/start.sh
    content: |
      # It takes a provider's address only from this file.
      [ -z "$ANTHROPIC_BASE_URL$OPENAI_BASE_URL" ] || /opt/patchlab/node/bin/node -e '
        const urls = { anthropic: process.env.ANTHROPIC_BASE_URL, openai: process.env.OPENAI_BASE_URL };
        const providers = Object.entries(urls).filter(([, url]) => url).map(([name, baseUrl]) => [name, { baseUrl }]);
        const folder = `${process.env.HOME}/.pi/agent`;
        fs.mkdirSync(folder, { recursive: true });
        fs.writeFileSync(`${folder}/models.json`, JSON.stringify({ providers: Object.fromEntries(providers) }));'
      exec pi --approve "$@"
  - path: /opt/patchlab/print.sh
    content: |
      # An argument that starts with @ would name a file, even after `--`.
      prompt=$1
      shift
      printf %s "$prompt" | sh /opt/patchlab/start.sh "$@" --print
  - path: /opt/patchlab/login.sh
    content: |
      printf 'Which plan: openai-codex (ChatGPT), kimi-coding or xai? '
      read -r plan
      pi auth login "$plan" --no-browser
personal_files:
  - {host: ~/.pi/agent/AGENTS.md, container: ~/.pi/agent/AGENTS.md}
  - {host: ~/.pi/agent/prompts, container: ~/.pi/agent/prompts}
  - {host: ~/.pi/agent/skills, container: ~/.pi/agent/skills}
  - {host: ~/.agents/skills, container: ~/.agents/skills}
briefing:
  files:
    # It reads this file in each folder above the workspace. --append-system-prompt would hide APPEND_SYSTEM.md.
    - {path: ~/AGENTS.md, content: "{briefing}"}
activity:
  files:
    - path: ~/.pi/agent/extensions/patchlab-activity.js
      content: |
        import { spawnSync } from "node:child_process";

        export default function (pi) {
          const report = (state) => void spawnSync("/patchlab/activity", [state], { stdio: "ignore" });
          pi.on("session_start", () => report("ready"));
          pi.on("agent_start", () => report("working"));
          pi.on("ui_prompt_start", () => report("waiting"));
          pi.on("ui_prompt_end", (_, context) => report(context.isIdle() ? "idle" : "working"));
          pi.on("agent_settled", () => report("idle"));
        }
send_keys: {dismiss: "\e"}
litter: [.pi/npm/, .pi/git/]
extractable_artifacts:
  - {name: conversations, container_path: ~/.pi/agent/sessions, type: directory, archive_subpath: sessions}
