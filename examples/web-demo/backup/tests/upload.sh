set -e
. lib/upload.sh

send() { true; }
upload notes.txt
