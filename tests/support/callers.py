"""Scripted tools that first ask a model's server through the gateway, each with a key of its own."""

import json

from tests.support.crew import SCRIPT
from tests.support.scripted_model import Model, Reply

FAULTS = {"auth": Reply(status=401), "rate_limit": Reply(status=429), "outage": Reply("It is", fault="reset")}
FINE = Reply("Fine.")


def key_of(name):
    return f"made-up-key-of-{name}-q7vz3kx9w2mj"


class Callers:
    def __init__(self, user):
        self.user, self.servers = user, {}
        user.use_curl()

    def add(self, name, *replies, first="", then=SCRIPT, more=""):
        """It runs `first`, asks its model, and goes on only if a whole answer came."""
        server, variable = self.servers.setdefault(name, Model(*replies)), name.upper()
        ask = f'curl -fsS -o /dev/null -H "x-api-key: ${variable}_KEY" -d {{}} ${variable}_URL/v1/messages || exit 1'
        key = {"variable": f"{variable}_KEY", "headers": ["x-api-key"], "url_variables": [f"{variable}_URL"]}
        fields = {
            "dockerfile": {"install": ["sh /opt/patchlab/prepare.sh packages curl"]},
            "prompt_command": ["bash", "-c", f"{first}\n{ask}\n{then}", "{prompt}"],
            "authentication": {"method": "environment_variables", "variable_names": [key["variable"]]},
            "passed_variables": key["url_variables"],
            "hosts": [f"{name}.test"],
            "keys": [key],
        }
        self.user.add_tool(name, "".join(f"{field}: {json.dumps(value)}\n" for field, value in fields.items()) + more)
        self.user.environment |= {
            f"{variable}_URL": f"http://host.patchlab.internal:{server.port}",
            f"{variable}_KEY": key_of(name),
        }
        return server

    @property
    def flags(self):
        return [f"--host-port={server.port}" for server in self.servers.values()]

    def close(self):
        for server in self.servers.values():
            server.close()
