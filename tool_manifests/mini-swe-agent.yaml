name: mini-swe-agent
display_name: mini-swe-agent
base_image: debian:trixie-slim
image_user: patchlab
configuration_directory_name: .config/mini-swe-agent
dockerfile:
  pip: [mini-swe-agent==2.4.6, litellm==1.81.10]  # With litellm 1.114.2, mini crashes after the first reply.
  environment:
    MSWEA_CONFIGURED: true
authentication:
  method: environment_variables
  variable_names: [ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY]
  any_of: true
passed_variables: [MSWEA_MODEL_NAME, OPENAI_API_BASE, ANTHROPIC_BASE_URL]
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
launch_command: [sh, /opt/patchlab/start.sh]
prompt_command: [sh, /opt/patchlab/start.sh, --exit-immediately, "--task={prompt}"]
cost_pattern: '\(step \d+, \$([0-9.]+)\)'
validation:
  command: [mini, --help]
first_run_files:
  - path: /opt/patchlab/start.sh
    content: |
      # mini has no default model, so take one that the key is good for.
      : "${MSWEA_MODEL_NAME:=${ANTHROPIC_API_KEY:+anthropic/claude-sonnet-4-5}}"
      : "${MSWEA_MODEL_NAME:=${OPENAI_API_KEY:+openai/gpt-5}}"
      : "${MSWEA_MODEL_NAME:=${GEMINI_API_KEY:+gemini/gemini-2.5-pro}}"
      export MSWEA_MODEL_NAME
      exec mini --yolo "$@"
briefing:
  arguments: [--config=mini.yaml, --config=/patchlab/briefing.yaml]
  files:
    - path: /patchlab/briefing.yaml
      content: |
        agent:
          system_template: |
            You help the user by running commands on a computer.

            {{ {briefing_json} }}
extractable_artifacts:
  - name: trajectory
    container_path: ~/.config/mini-swe-agent/last_mini_run.traj.json
    type: file
    archive_subpath: trajectory.json
