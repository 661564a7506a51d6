name: mini-swe-agent
display_name: mini-swe-agent
base_image: debian:trixie-slim
image_user: patchlab
configuration_directory_name: .config/mini-swe-agent
dockerfile:
  standalone: true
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
launch_command:
  [/opt/patchlab/tools/mini-swe-agent/bin/python, -BEs, /home/patchlab/.starter/start_mini.py,
   --yolo]
prompt_command:
  [/opt/patchlab/tools/mini-swe-agent/bin/python, -BEs, /home/patchlab/.starter/start_mini.py,
   --yolo, --exit-immediately, "--task={prompt}"]
cost_pattern: '\(step \d+, \$(?!0\.00\))([0-9.]+)\)'  # With no price, it says 0.00.
send_keys: {submit: "\e\r"}
faults:  # It retries for minutes, so it may be at its timeout before it gives up.
  rate_limit: '^Retrying \S+ in \d\d[\d.]* seconds as it raised RateLimitError:'
  outage: '^Retrying \S+ in \d\d[\d.]* seconds as it raised (APIConnection|InternalServer|ServiceUnavailable)Error:'
validation:
  command: [mini, --help]
personal_files:  # They choose the default model.
  - {host: $PATCHLAB_PACKAGE/tools/starters/start_mini.py, container: ~/.starter/start_mini.py}
  - {host: $PATCHLAB_PACKAGE/repair/model_lists.py, container: ~/.starter/model_lists.py}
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
