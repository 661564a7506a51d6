name: repair
display_name: Patchlab's repair tool
base_image: debian:trixie-slim
image_user: patchlab
dockerfile:
  python: "3.11"
  pip:
    - msgspec>=0.19
    - click>=8.2
    - jinja2>=3.1
    - pathspec>=1.0
    - ruamel.yaml>=0.18
    - deepagents~=0.7.32
    - genai-prices~=0.4.0
    - langchain-anthropic~=1.9
    - langchain-openai~=1.8
    - tree-sitter~=0.27.0
    - tree-sitter-go~=0.25.0
    - tree-sitter-java~=0.23.5
    - tree-sitter-javascript~=0.25.0
    - tree-sitter-php~=0.25.2
    - tree-sitter-python~=0.25.0
    - tree-sitter-ruby~=0.23.1
    - tree-sitter-rust~=0.24.2
    - tree-sitter-typescript~=0.23.2
  install:
    # With -I, neither the project's variables nor its files reach the tool's Python.
    - |
      tool=/opt/patchlab/tools/repair
      model=$tool/embeddings
      $tool/bin/pip install --quiet --no-cache-dir --only-binary=:all: huggingface-hub onnxruntime tokenizers~=1.0 &&
          HF_HUB_DISABLE_XET=1 $tool/bin/hf download Xenova/all-MiniLM-L6-v2 tokenizer.json \
              onnx/model_quantized.onnx --local-dir $model && chmod -R a+rX $model ||
          { echo "Code will be found without embeddings." >&2; model=; }
      echo /home/patchlab/.repair-program >"$($tool/bin/python -c 'import site; print(site.getsitepackages()[0])')/own.pth"
      cat >/usr/local/bin/patchlab-repair <<END
      #!/bin/sh
      PATCHLAB_REPAIR_EMBEDDINGS=\${PATCHLAB_REPAIR_EMBEDDINGS-$model} exec $tool/bin/python -I -m patchlab.repair "\$@"
      END
      chmod 755 /usr/local/bin/patchlab-repair
  environment:
    PATCHLAB_REPAIR_SANDBOXED: 1
# The program goes in at each start, so that it is always this Patchlab's, and an upgrade rebuilds no image.
personal_files:
  - {host: $PATCHLAB_PACKAGE/__init__.py, container: ~/.repair-program/patchlab/__init__.py}
  - {host: $PATCHLAB_PACKAGE/errors.py, container: ~/.repair-program/patchlab/errors.py}
  - {host: $PATCHLAB_PACKAGE/evidence, container: ~/.repair-program/patchlab/evidence}
  - {host: $PATCHLAB_PACKAGE/records, container: ~/.repair-program/patchlab/records}
  - {host: $PATCHLAB_PACKAGE/repair, container: ~/.repair-program/patchlab/repair}
# The runtime `search` needs no key, so none is asked for.
passed_variables: [ANTHROPIC_API_KEY, OPENAI_API_KEY, ANTHROPIC_BASE_URL, OPENAI_BASE_URL]
keys:
  - variable: ANTHROPIC_API_KEY
    headers: [x-api-key]
    hosts: [api.anthropic.com]
    url_variables: [ANTHROPIC_BASE_URL]
  - variable: OPENAI_API_KEY
    headers: [authorization]
    hosts: [api.openai.com]
    url_variables: [OPENAI_BASE_URL]
launch_command: [patchlab-repair, chat]
continue_command: [patchlab-repair, chat, --continue]
prompt_command: [patchlab-repair, repair, "--issue={prompt}"]
tokens_pattern: '([0-9,]+) tokens?, cost: '
cost_pattern: 'cost: \$([0-9.]+)'
validation:
  command: [/opt/patchlab/tools/repair/bin/python, -I, -c, "import tree_sitter"]
extractable_artifacts:
  - {name: evidence, container_path: ~/.repair, type: directory, archive_subpath: repair}
