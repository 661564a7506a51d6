name: opencode
display_name: OpenCode
base_image: debian:trixie-slim
image_user: patchlab
configuration_directory_name: .local/share/opencode/conversations
dockerfile:
  npm: [opencode-ai@1.19.5]
  install:  # Or its searches would need a download from GitHub.
    - if ! command -v rg && { command -v apt-get || command -v apk; }; then sh /opt/patchlab/prepare.sh packages ripgrep; fi
  environment:
    OPENCODE_DISABLE_AUTOUPDATE: 1
    # A folder of its own keeps the database apart from logs, snapshots and tokens.
    OPENCODE_DB: /home/patchlab/.local/share/opencode/conversations/opencode.db
authentication:
  method: environment_variables
  variable_names:
    [ANTHROPIC_API_KEY, OPENAI_API_KEY, GOOGLE_GENERATIVE_AI_API_KEY, OPENROUTER_API_KEY, OPENCODE_API_KEY]
  any_of: true
passed_variables: [OPENCODE_CONFIG_CONTENT]
hosts: [models.opencode.ai]
keys:
  - variable: ANTHROPIC_API_KEY
    headers: [x-api-key]
    hosts: [api.anthropic.com]
  - variable: OPENAI_API_KEY
    headers: [authorization]
    hosts: [api.openai.com]
  - variable: GOOGLE_GENERATIVE_AI_API_KEY
    headers: [x-goog-api-key]
    hosts: [generativelanguage.googleapis.com]
  - variable: OPENROUTER_API_KEY
    headers: [authorization]
    hosts: [openrouter.ai]
  - variable: OPENCODE_API_KEY
    headers: [authorization, x-api-key, x-goog-api-key]
    hosts: [opencode.ai]
login:
  command: [opencode, auth, login]
  files: [~/.local/share/opencode/auth.json]
  hosts:
    - opencode.ai
    - api.anthropic.com
    - api.openai.com
    - auth.openai.com
    - chatgpt.com
    - "*.githubcopilot.com"
    - generativelanguage.googleapis.com
    - openrouter.ai
launch_command: [sh, /opt/patchlab/start.sh, --auto]
prompt_command: [sh, /opt/patchlab/start.sh, run, --auto, --, "{prompt}"]
continue_command: [sh, /opt/patchlab/start.sh, --auto, --continue]
continue_prompt_command: [sh, /opt/patchlab/start.sh, run, --auto, --continue, --, "{prompt}"]
validation:
  command: [opencode, --version]
first_run_files:
  - path: /opt/patchlab/start.sh
    content: |
      # Conversations belong to a project, which is named after its first commit unless this file names it.
      # Each sandbox has another first commit.
      printf patchlab >.git/opencode
      exec opencode "$@"
personal_files:
  - {host: ~/.config/opencode/AGENTS.md, container: ~/.config/opencode/AGENTS.md}
  - {host: ~/.config/opencode/agents, container: ~/.config/opencode/agents}
  - {host: ~/.config/opencode/commands, container: ~/.config/opencode/commands}
  - {host: ~/.config/opencode/skills, container: ~/.config/opencode/skills}
  - {host: ~/.agents/skills, container: ~/.agents/skills}
user_setup:
  moved_to: {~/.config/opencode: $XDG_CONFIG_HOME/opencode}
  settings:
    - path: ~/.config/opencode/opencode.json
      also: [~/.config/opencode/opencode.jsonc]
      without: [provider, enabled_providers, server, enterprise, autoupdate, share]
      dependent:
        provider.*.options.baseURL: [model, small_model, agent.*.model]
      entries: [formatter.*, lsp.*, command.*, plugin.*]
      servers: [mcp.*]
    - {path: ~/.config/opencode/tui.json, also: [~/.config/opencode/tui.jsonc], entries: [plugin.*]}
    - {path: ~/.config/opencode/package.json, resumed: false}
  scripts: [~/.config/opencode/plugins, ~/.config/opencode/plugin, ~/.config/opencode/tools]
  server_fields: {logins: [oauth]}
  references: ["{env:NAME}"]
  file_reference: "{file:"
briefing:
  files:
    - {path: ~/.config/opencode/opencode.json, content: '{"instructions": ["{briefing_file}"]}'}
activity:
  files:
    # A plugin of the terminal interface. One of the server's would hold up each start for a download from npm.
    - {path: ~/.config/opencode/tui.jsonc, content: '{"plugin": ["file:///patchlab/opencode/activity.js"]}'}
    - path: /patchlab/opencode/activity.js
      content: |
        import { spawnSync } from "node:child_process";

        // A subagent has a session of its own, which ends before the turn does.
        const [busy, questions] = [new Set(), new Map()];
        let last;

        function report(word = questions.size ? "waiting" : busy.size ? "working" : "idle") {
          if (word !== last) spawnSync("/patchlab/activity", [word], { stdio: "ignore" });
          last = word;
        }

        async function tui({ event }) {
          const on = (type, handle) => event.on(type, ({ properties }) => handle(properties));
          on("session.status", ({ sessionID, status }) => {
            if (status.type !== "idle") busy.add(sessionID);
            else {
              busy.delete(sessionID);
              for (const [id, session] of questions) if (session === sessionID) questions.delete(id);
            }
            report();
          });
          // Not permissions, which --auto grants.
          on("question.asked", ({ id, sessionID }) => questions.set(id, sessionID) && report());
          on("question.replied", ({ requestID }) => questions.delete(requestID) && report());
          // This ends the turn, and the moment before that is no work.
          on("question.rejected", ({ requestID }) => questions.delete(requestID));
          report("ready");
        }

        export default { id: "patchlab-activity", tui };
send_keys: {dismiss: "\e"}
litter: [.opencode/node_modules/]
extractable_artifacts:
  - name: conversations
    container_path: ~/.local/share/opencode/conversations
    type: directory
    archive_subpath: conversations
