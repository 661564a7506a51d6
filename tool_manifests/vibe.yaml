name: vibe
display_name: Mistral Vibe
base_image: debian:trixie-slim
image_user: patchlab
dockerfile:
  standalone: true
  pip: [mistral-vibe==3.0.2]
  environment:
    VIBE_ENABLE_TELEMETRY: false
    VIBE_ENABLE_UPDATE_CHECKS: false
    VIBE_ENABLE_AUTO_UPDATE: false
authentication:
  method: environment_variables
  variable_names: [MISTRAL_API_KEY]
  any_of: true
passed_variables: [MISTRAL_BASE_URL, VIBE_ACTIVE_MODEL]
hosts: []
keys:
  - variable: MISTRAL_API_KEY
    headers: [authorization]
    hosts: [api.mistral.ai]
    url_variables: [MISTRAL_BASE_URL]
launch_command: [sh, /opt/patchlab/start.sh, new]
prompt_command: [sh, /opt/patchlab/start.sh, new, "--prompt={prompt}"]
continue_command: [sh, /opt/patchlab/start.sh, continue]
continue_prompt_command: [sh, /opt/patchlab/start.sh, continue, "--prompt={prompt}"]
validation:
  command: [vibe, --version]
first_run_files:
  - path: ~/.vibe/trusted_folders.toml  # It reads each AGENTS.md from here down, and the briefing is one.
    content: |
      trusted = ["/home/patchlab"]
      untrusted = []
  - path: /opt/patchlab/start.sh
    content: |
      if [ -n "$MISTRAL_BASE_URL" ] && ! grep -qs '^api_base' ~/.vibe/config.toml; then
          cat >>~/.vibe/config.toml <<END

      [[providers]]
      name = "mistral"
      backend = "mistral"
      api_base = "$MISTRAL_BASE_URL"
      api_key_env_var = "MISTRAL_API_KEY"
      END
      fi
      mode=$1
      shift
      # --continue fails if no conversation has a prompt in it.
      if [ "$mode" = continue ] && grep -rqsE '"role": ?"user"' ~/.vibe/logs/session; then
          set -- --continue "$@"
      fi
      exec vibe --auto-approve "$@"
personal_files:
  - {host: ~/.vibe/AGENTS.md, container: ~/.vibe/AGENTS.md}
  - {host: ~/.vibe/agents, container: ~/.vibe/agents}
  - {host: ~/.vibe/prompts, container: ~/.vibe/prompts}
  - {host: ~/.vibe/skills, container: ~/.vibe/skills}
  - {host: ~/.agents/skills, container: ~/.agents/skills}
briefing:
  files:
    - {path: ~/AGENTS.md, content: "{briefing}"}
activity:
  titles: {waiting: '^\? ', working: '^>> ', idle: .}
send_keys: {dismiss: "\e"}
work_paths: [~/.vibe/plans]
extractable_artifacts:
  - {name: conversations, container_path: ~/.vibe/logs/session/unified, type: directory, archive_subpath: unified}
  # A conversation needs the plugins that it began with. The folder beside these two has only hard links into them.
  - {name: plugins, container_path: ~/.vibe/logs/session/plugins/blobs, type: directory, archive_subpath: blobs}
  - {name: plugin lists, container_path: ~/.vibe/logs/session/plugins/manifests, type: directory, archive_subpath: lists}
