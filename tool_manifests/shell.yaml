name: shell
display_name: Shell
base_image: debian:trixie-slim
image_user: patchlab
launch_command: [bash]
prompt_command: [bash, -c, "{prompt}", shell]
validation:
  command: [bash, --version]
