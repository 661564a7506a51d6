# Sends files to the archive.

upload() {
    echo "Uploading $1"
    send --timeout 30 "$1"
}
