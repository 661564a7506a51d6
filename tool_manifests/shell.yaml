name: shell
display_name: Shell
base_image: debian:bookworm-slim
image_user: patchlab
launch_command: [bash]
prompt_command: [bash, -c, "{prompt}", shell]
validation:
  command: [bash, --version]
