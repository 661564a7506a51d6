name: shell
display_name: Shell
base_image: debian:trixie-slim
image_user: patchlab
launch_command: [bash]
prompt_command: [bash, -c, "{prompt}", shell]
cost_pattern: '(?m)^cost: \$([0-9.]+)'
tokens_pattern: '(?m)^tokens: ([0-9,]+)'
validation:
  command: [bash, --version]
