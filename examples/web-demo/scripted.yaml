# It has no model. The first prompt gets a prepared fix, and each later one is only written to NOTES.md.
name: scripted
display_name: The demo's scripted tool
base_image: debian:trixie-slim
image_user: patchlab
launch_command: [bash]
prompt_command:
  - bash
  - -ec
  - |
    if grep -q attempt lib/upload.sh; then
        printf '%s\n' "$0" >>NOTES.md
        echo "This tool has no model, so it has only written your message to NOTES.md."
        exit
    fi
    cat >lib/upload.sh <<'END'
    # Sends files to the archive, and tries again if that times out.

    upload() {
        echo "Uploading $1"
        for attempt in 1 2 3; do
            send --timeout 30 "$1" && return
            echo "Attempt $attempt failed" >&2
        done
        return 1
    }
    END
    cat >>tests/upload.sh <<'END'

    calls=0
    send() { [ $((calls += 1)) -ge 3 ]; }
    upload slow.txt
    END
    git commit -qam "Retry an upload up to three times"
    sed -i 's/the archive/the archive, in up to three attempts/' usage.md
    git commit -qam "Describe the retries"
    echo "Uploads are now tried three times. tests/upload.sh covers one that fails twice."
  - "{prompt}"
