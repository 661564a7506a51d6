name: aider
display_name: Aider
base_image: debian:bookworm-slim  # Aider needs a Python older than 3.13.
image_user: patchlab
dockerfile:
  pip: [aider-chat==0.86.2]
  environment:
    AIDER_GITIGNORE: false
    AIDER_AUTO_COMMITS: false
    AIDER_DIRTY_COMMITS: false
    AIDER_ANALYTICS: false
    AIDER_CHECK_UPDATE: false
    AIDER_SHOW_RELEASE_NOTES: false
    AIDER_CHAT_HISTORY_FILE: /home/patchlab/.aider/chat-history.md
    AIDER_INPUT_HISTORY_FILE: /home/patchlab/.aider/input-history
authentication:
  method: environment_variables
  variable_names: [ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY, DEEPSEEK_API_KEY]
  any_of: true
passed_variables: [AIDER_MODEL, OPENAI_API_BASE, ANTHROPIC_BASE_URL]
keys:
  - variable: ANTHROPIC_API_KEY
    headers: [x-api-key, authorization]
    hosts: [api.anthropic.com]
    url_variables: [ANTHROPIC_API_BASE, ANTHROPIC_BASE_URL]
  - variable: OPENAI_API_KEY
    headers: [authorization]
    hosts: [api.openai.com]
    url_variables: [OPENAI_BASE_URL, OPENAI_API_BASE]
  - variable: GEMINI_API_KEY
    headers: [x-goog-api-key]
    hosts: [generativelanguage.googleapis.com]
    url_variables: [GEMINI_API_BASE]
    query: key
  - variable: OPENROUTER_API_KEY
    headers: [authorization]
    hosts: [openrouter.ai]
  - variable: DEEPSEEK_API_KEY
    headers: [authorization]
    hosts: [api.deepseek.com]
launch_command:
  [/opt/patchlab/tools/aider/bin/python, -BEs, /home/patchlab/.starter/start_aider.py,
   --yes-always]
# Rendered as Markdown, an answer would lose its tags and gain line breaks.
prompt_command:
  [/opt/patchlab/tools/aider/bin/python, -BEs, /home/patchlab/.starter/start_aider.py,
   --yes-always, --no-pretty, "--message={prompt}"]
continue_command:
  [/opt/patchlab/tools/aider/bin/python, -BEs, /home/patchlab/.starter/start_aider.py,
   --yes-always, --restore-chat-history]
continue_prompt_command:
  [/opt/patchlab/tools/aider/bin/python, -BEs, /home/patchlab/.starter/start_aider.py,
   --yes-always, --no-pretty, --restore-chat-history, "--message={prompt}"]
cost_pattern: 'message,\s+\$([0-9.]+)\s+session'
faults:  # It exits with 0 after these.
  auth: '^litellm\.(Authentication|PermissionDenied)Error:'
  rate_limit: '^litellm\.RateLimitError:'
  outage: '^litellm\.(APIConnectionError|InternalServerError|ServiceUnavailableError|Timeout):'
validation:
  command: [aider, --version]
personal_files:  # They choose the default model.
  - {host: $PATCHLAB_PACKAGE/tools/starters/start_aider.py, container: ~/.starter/start_aider.py}
  - {host: $PATCHLAB_PACKAGE/repair/model_lists.py, container: ~/.starter/model_lists.py}
briefing:
  files:  # --read would take the place of the `read` in a project's own .aider.conf.yml.
    - {path: ~/.aider.conf.yml, content: "read: [{briefing_file}]\n"}
litter: [.aider.tags.cache.v*/]
extractable_artifacts:
  - {name: conversation, container_path: ~/.aider/chat-history.md, type: file, archive_subpath: chat-history.md}
