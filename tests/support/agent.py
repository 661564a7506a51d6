"""A small interactive tool that reports its activity. Each message is a script, which it runs as one turn."""

import json

SCRIPT = r"""
signal() { /patchlab/activity "$1" </dev/null; }
ask() { signal waiting; read -rsn1 key; printf %q "$key" >answer.txt; }
printf '\e[?2004h'
stty -icanon -icrnl
exec < <(cat) # Or `read` would change the terminal's settings.
(trap 'echo redrawn' WINCH; while :; do sleep 60 & wait $!; done) &
sleep 0.5
signal ready
while IFS= read -r -d $'\r' message; do
    message=${message#$'\e[200~'}
    signal working
    eval "${message%$'\e[201~'}"
    signal idle
done
"""


def add(user, name="agent", titles=None, script=SCRIPT):
    fields = {
        "launch_command": ["bash", "-c", script],
        "activity": {"titles": titles or {}},
        "send_keys": {"dismiss": "\x1b"},
    }
    user.add_tool(name, "".join(f"{field}: {json.dumps(value)}\n" for field, value in fields.items()))


def start(user, project, *flags, tool="agent"):
    return user.json("create", project, f"--tool={tool}", "--network=none", "--detach", *flags)["id"]
