"""Made-up credentials. They are put together when a test runs, so that no scanner trips on this repository."""

import base64
import json
import random
import string

LETTERS = string.ascii_letters


def noise(seed, length, alphabet=LETTERS + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def hexadecimal(seed, length):
    return noise(seed, length, "0123456789abcdef")


def github_token(seed="github"):
    return "ghp" + "_" + noise(seed, 36)


def private_key(body, kind="PRIVATE"):
    return f"-----BEGIN {kind} KEY-----\n{body}\n{noise(body, 64)}\n-----END {kind} KEY-----\n"


def planted():
    """Path to content and the secret in it: by the file's name, and in files whose names say nothing."""
    short = {
        ".npmrc": "//packages.corp.test/:_authToken={}\n",
        ".pypirc": "[corp]\nusername = me\npassword = {}\n",
        ".git-credentials": "https://me:{}@git.corp.test\n",
        ".pgpass": "db:5432:*:app:{}\n",
        ".aws/credentials": "[default]\naws_secret_access_key = {}\n",
        "credentials.json": '{{"refresh": "{}"}}',
        "terraform.tfstate": '{{"outputs": {{"db": {{"value": "{}"}}}}}}',
        "kubeconfig": "users:\n- user:\n    token: {}\n",
        ".envrc": "export DB={}\n",
        "prod.tfvars": 'db = "{}"\n',
        "prod.env": "DB={}\n",
        "config/master.key": "{}",
        ".docker/config.json": '{{"auths": {{"corp.test": {{"auth": "{}"}}}}}}',
        ".m2/settings.xml": "<server><password>{}</password></server>",
        "NuGet.Config": '<add key="ClearTextPassword" value="{}" />',
        ".yarnrc.yml": "npmAuthToken: {}\n",
        ".my.cnf": "[client]\npassword={}\n",
        ".vault-token": "{}",
        "release.jks": "\0\1{}",
    }
    files = {path: (text, "hush" + noise(path, 6, string.ascii_lowercase)) for path, text in short.items()}
    files |= {
        "todo.md": ("Deploy with {} tomorrow.\n", github_token()),
        "tests/test_live.py": ('login("{}")\n', "github_pat" + f"_{noise(1, 22)}_{noise(2, 59)}"),
        "ci.sh": ("push {}\n", "glpat" + "-" + noise(3, 20)),
        "ask.py": ('Client("{}")\n', "sk-ant" + f"-api03-{noise(4, 93)}AA"),
        "ask.js": ("connect('{}')\n", "sk" + f"-{noise(5, 20)}T3Blbk" + f"FJ{noise(6, 20)}"),
        "pay.rb": ("charge('{}')\n", "sk_" + "live_" + noise(7, 24)),
        "bot.go": (
            'post("{}")\n',
            "xox" + f"b-{noise(8, 12, string.digits)}-{noise(9, 13, string.digits)}-{noise(10, 24)}",
        ),
        "maps.html": ('<script src="x?k={}"></script>', "AI" + "za" + noise(11, 35)),
        "train.ipynb": ('{{"source": ["login(\\"{}\\")\\n"]}}', "hf" + "_" + noise(12, 34, LETTERS)),
        "mail.txt": ("{}\n", "SG" + f".{noise(13, 22)}.{noise(14, 43)}"),
        "publish.log": ("using {}\n", "npm" + "_" + noise(15, 36)),
        "s3.py": ('aws_secret_access_key = "{}"\n', noise(16, 40)),
        "database.yml": ("production:\n  password: {}\n", noise(17, 12)),
        "local_settings.py": ('DATABASE = "postgres://app:{}@db.corp.net/app"\n', noise(18, 14)),
        "appsettings.json": ('{{"Db": "Server=db;Password={};"}}', noise(19, 14)),
        "wp-config.php": ("define('DB_PASSWORD', '{}');\n", noise(20, 14)),
        "call.http": ("Authorization: Bearer {}\n", noise(21, 32)),
        "deploy": (private_key("{}", "OPENSSH PRIVATE"), noise(22, 64)),
        "signer.py": ('PEM = """' + private_key("{}", "RSA PRIVATE") + '"""\n', noise(23, 64)),
        "encoded.yaml": ("blob: {}\n", base64.b64encode(f"use {github_token(24)} ".encode()).decode()),
    }
    return {path: (text.format(secret), secret) for path, (text, secret) in files.items()}


def service_account(body):
    return json.dumps({"type": "service_account", "project_id": "shop", "private_key": private_key(body)}, indent=1)
