"""Downloading a devcontainer feature from an OCI registry or a URL, with no login."""

import hashlib
import re
import ssl
import urllib.request
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode, urlsplit

import msgspec

from patchlab.context import Context
from patchlab.images.recipe import authorities

MOST_BYTES = 64 * 2**20
_SECONDS = 15
_REFERENCE = re.compile(r"([\w-]+[.:][\w.:-]+|localhost)/([\w./-]+)(?::([\w.-]+))?(?:@(sha256:\w+))?", re.ASCII)


class _Layer(msgspec.Struct):
    digest: str


class _Manifest(msgspec.Struct):
    layers: list[_Layer]


class _Token(msgspec.Struct):
    token: str = ""
    access_token: str = ""


class Downloader:
    def __init__(self, context: Context) -> None:
        tls, environment = ssl.create_default_context(), context.environment
        if certificates := authorities(context.configuration.ca_certificates):
            tls.load_verify_locations(cadata=certificates.decode())
        proxy = environment.get("https_proxy") or environment.get("HTTPS_PROXY")
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({"https": proxy} if proxy else {}), urllib.request.HTTPSHandler(context=tls)
        )
        self._unreachable: dict[str, str] = {}

    def download(self, reference: str) -> bytes:
        """The feature's archive. Raises ValueError with the cause."""
        try:
            return self._get(reference) if reference.startswith("https://") else self._from_registry(reference)
        except (OSError, HTTPException) as error:
            raise ValueError(str(error)) from error

    def _from_registry(self, reference: str) -> bytes:
        if not (match := _REFERENCE.fullmatch(reference.lower())):
            raise ValueError("it names no registry, URL or folder")
        host, name, tag, digest = match.groups()
        url, token = f"https://{host}/v2/{name}/manifests/{digest or tag or 'latest'}", ""
        try:
            manifest = self._get(url)
        except HTTPError as refusal:
            asked = dict(re.findall(r'(\w+)="([^"]*)"', refusal.headers.get("WWW-Authenticate", "")))
            if refusal.code != 401 or not asked.get("realm", "").startswith("https://"):
                raise
            query = urlencode({"service": asked.get("service", host), "scope": f"repository:{name}:pull"})
            answer = msgspec.json.decode(self._get(f"{asked['realm']}?{query}"), type=_Token)
            manifest = self._get(url, token := answer.token or answer.access_token)
        layer, *_ = msgspec.json.decode(_checked(manifest, digest), type=_Manifest).layers
        return _checked(self._get(f"https://{host}/v2/{name}/blobs/{layer.digest}", token), layer.digest)

    def _get(self, url: str, token: str = "") -> bytes:
        if (host := urlsplit(url).netloc) in self._unreachable:
            raise ValueError(self._unreachable[host])
        request = urllib.request.Request(url, headers={"Accept": "application/vnd.oci.image.manifest.v1+json, */*"})
        if token:
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        try:
            with self._opener.open(request, timeout=_SECONDS) as response:
                content: bytes = response.read(MOST_BYTES + 1)
        except URLError as error:
            if isinstance(error, HTTPError):
                raise
            self._unreachable[host] = f"{host} cannot be reached: {error.reason}"
            raise ValueError(self._unreachable[host]) from error
        if len(content) > MOST_BYTES:
            raise ValueError("it is over 64 MiB")
        return content


def _checked(content: bytes, digest: str | None) -> bytes:
    if digest and digest != f"sha256:{hashlib.sha256(content).hexdigest()}":
        raise ValueError("what came does not match its digest")
    return content
