"""A policy, as the variables that containerfiles/gateway.sh turns into a running HAProxy.

Everything written into a configuration has passed a strict parser. Keys and logins are never written.
"""

import ipaddress
from collections.abc import Iterable, Iterator, Sequence

from patchlab.gateway.company_proxy import CompanyProxy
from patchlab.gateway.keys import BrokeredKey
from patchlab.gateway.policy import IndexServer, Policy
from patchlab.gateway.sandbox_mounts import loopback_address, loopback_socket
from patchlab.package import bundled_folder
from patchlab.records.lab import Port
from patchlab.settings.hosts import HOST_ALIAS, Origin, covers, expression, is_address

KEY_PREFIX = "KEY_"

# Some indexes keep their packages outside their own folder.
_PACKAGE_ENDINGS = ".whl .metadata .gz .tgz .zip .gem .crate /download"

# A path that a server might read as another.
_ROUNDABOUT = "path -m reg -i '([.]|%2e){2}|;|%25|%5c|[\\\\]'"

_COMMON = """\
global
    nbthread 1
    maxconn 2000
    noreuseport
    tune.bufsize 65536
    lua-load /opt/patchlab/gateway.lua
{console}
defaults
    mode http
    timeout connect 15s
    timeout client 24h
    timeout server 24h
    timeout client-fin 60s
    retries 0
    option http-no-delay
    http-reuse never
    http-error status 503 content-type text/plain string "Patchlab's gateway could not connect, or did not trust the \
server's certificate.\\n"
"""


def gateway_variables(policy: Policy) -> dict[str, str]:
    servers = {origin: f"keyed_{number}" for number, origin in enumerate(policy.read_origins)}
    console = "    stats socket /run/gateway/control.sock mode 600 level admin"
    sections = [_COMMON.format(console=console), *(_host_port_section(port, servers) for port in policy.host_ports)]
    if not policy.filtering:
        return {"GATEWAY_CONFIGURATION": "\n".join(sections)}

    company = policy.company
    chained = {origin: name for origin, name in servers.items() if company and not _is_direct(origin, company)}
    sections += [(bundled_folder("containerfiles") / "gateway.cfg").read_text(), _company_backend(company)]
    logins: dict[str, str] = {}
    for origin, name in servers.items():
        rules = [*_key_rules([key for key in policy.keys if origin in key.origins])]
        for index in (one for one in policy.indexes if one.origin == origin):
            rules += _index_rules(name, index)
            logins |= {_login_variable(name, number): one.authorization for number, one in enumerate(index.logins)}
        sections.append("\n".join(_keyed_server(name, origin, rules, chained=origin in chained)))
    names = {f"{'IP' if is_address(one.host) else 'DNS'}:{one.host.strip('[]')}" for one in servers if one.secure}
    return {
        "GATEWAY_CONFIGURATION": "\n".join(sections),
        "GATEWAY_ALLOWED": _expressions(policy.allowed),
        "GATEWAY_PRIVATE": _expressions(policy.private),
        "GATEWAY_LOCAL_NETWORK": "yes" if policy.local_network else "no",
        "GATEWAY_DENIED": _expressions(policy.denied),
        "GATEWAY_HOST_PORTS": _expressions(f"{HOST_ALIAS}:{port}" for port in policy.host_ports),
        "GATEWAY_KEYED": "\n".join(f"{origin} {name}" for origin, name in servers.items()),
        "GATEWAY_NAMES": ",".join(sorted(names)),
        "GATEWAY_CHAINED": "yes" if company else "no",
        "GATEWAY_DIRECT": _expressions([*company.direct, HOST_ALIAS] if company else []),
        "GATEWAY_DIRECT_NETWORKS": "\n".join(company.direct_networks if company else []),
        "GATEWAY_COMPANY_LOGIN": company.login if company else "",
        "GATEWAY_FORWARDERS": "\n".join(
            _forwarder(name, origin, company) for origin, name in chained.items() if company
        ),
        **logins,
        **{KEY_PREFIX + name: value for name, value in policy.held.items()},
        **{KEY_PREFIX + key.rule.variable: key.value for key in policy.keys},
    }


def publisher_variables(ports: Sequence[Port]) -> dict[str, str]:
    sections = [
        f"listen port_{number}\n mode tcp\n bind {one.address}:{one.host}\n server in unix@/ports/{one.container}.sock"
        for number, one in enumerate(ports)
    ]
    return {"GATEWAY_CONFIGURATION": "\n".join([_COMMON.format(console=""), *sections])}


def _expressions(patterns: Iterable[str]) -> str:
    return "\n".join(map(expression, dict.fromkeys(patterns)))


def _is_direct(origin: Origin, company: CompanyProxy) -> bool:
    if is_address(origin.host):
        address = ipaddress.ip_address(origin.host.strip("[]"))
        if any(address in ipaddress.ip_network(network) for network in company.direct_networks):
            return True
    return origin.is_this_machine or covers(company.direct, str(origin))


def _host_port_section(port: int, servers: dict[Origin, str]) -> str:
    keyed = [name for origin, name in servers.items() if (origin.host, origin.port) == (HOST_ALIAS, port)]
    return f"""
listen host_{port}
    mode tcp
    bind unix@/door/host-{port}.sock mode 666
    log stdout format raw local0
    option logasap
    log-format "contact allowed {HOST_ALIAS}:{port}"
    server out {f"unix@/run/gateway/{keyed[0]}.sock send-proxy-v2" if keyed else f"127.0.0.1:{port}"}
"""


def _company_backend(company: CompanyProxy | None) -> str:
    lines = ["backend company"]
    if company and company.login:
        lines.append('    http-request set-header proxy-authorization "Basic %[env(GATEWAY_COMPANY_LOGIN),base64]"')
    return "\n".join([*lines, *([f"    server out {company.origin}"] if company else [])])


def _forwarder(name: str, origin: Origin, company: CompanyProxy) -> str:
    login = ",proxy-authorization-file=company-login" if company.login else ""
    return f"{name}-out.sock PROXY:{company.origin.host}:{origin},proxyport={company.origin.port}{login}"


def _keyed_server(name: str, origin: Origin, rules: Sequence[str], *, chained: bool) -> Iterator[str]:
    """The one place where the gateway reads inside TLS."""
    own_tls = " ssl crt server.pem alpn http/1.1" * origin.secure
    yield f"backend {name}_tunnel\n    mode tcp\n    server self unix@/run/gateway/{name}.sock send-proxy-v2"
    yield f"listen {name}"
    yield f"    bind unix@/run/gateway/{name}.sock accept-proxy{own_tls}"
    # Another Host could lead to another site behind the same address, and TRACE would echo the key.
    yield f"    http-request deny unless {{ req.fhdr(host) -i -m str {origin.host} {origin} }}"
    yield "    http-request deny if METH_TRACE || METH_CONNECT"
    yield "    http-request set-uri %[pathq]"
    yield from (f"    {rule}" for rule in rules)
    tls = f" ssl verify required ca-file /etc/ssl/certs/ca-certificates.crt verifyhost {origin.host}"
    tls = (tls if is_address(origin.host) else f"{tls} sni str({origin.host})") * origin.secure
    if origin.is_loopback:
        yield f"    bind unix@/door/{loopback_socket(origin)}.sock mode 666{own_tls}"
    if origin.host == "localhost":  # The server may listen on either address.
        yield "    balance first\n    retries 1\n    option redispatch 1"
        yield f"    server out 127.0.0.1:{origin.port}{tls}\n    server out6 [::1]:{origin.port}{tls}"
    elif origin.is_this_machine:
        yield f"    server out {loopback_address(origin)}:{origin.port}{tls}"
    else:
        yield f"    server out {f'unix@/run/gateway/{name}-out.sock' if chained else '0.0.0.0:0'}{tls}"


def _key_rules(keys: Sequence[BrokeredKey]) -> Iterator[str]:
    for key in keys:
        rule, value = key.rule, f"%[env({KEY_PREFIX}{key.rule.variable})]"
        within = f" if {{ path,concat(/) -m beg {key.path}/ }} !{{ {_ROUNDABOUT} }}" if key.path else ""
        for header in rule.headers:
            yield f"http-request replace-header {header} '^([A-Za-z]+ |){rule.placeholder_value}$' '\\1{value}'{within}"
        if rule.query:  # It moves to a header, since an error page may quote the address.
            given = f"{{ url_param({rule.query}) -m str {rule.placeholder_value} }}"
            yield f"http-request set-header {rule.headers[0]} {value} if {given}"
            yield f"http-request replace-uri '(.*[?&]){rule.query}={rule.placeholder_value}&?(.*)' '\\1\\2'"


def _index_rules(name: str, index: IndexServer) -> Iterator[str]:
    yield "acl download method GET HEAD"
    if not index.uploads:
        # npm posts its package names at every install, to check for advisories.
        yield "acl audit path_end /-/npm/v1/security/advisories/bulk /-/npm/v1/security/audits/quick"
        yield "log stdout format raw local0"
        yield "log-format %[var(txn.refusal)]"
        yield "http-request set-log-level silent if download || METH_POST audit"
        yield f"http-request set-var(txn.refusal) 'str(contact upload {index.origin})'"
        refusal = f"content-type text/plain string 'Patchlab allows only downloads from {index.origin}.'"
        yield f"http-request return status 403 {refusal} unless download || METH_POST audit"
    # A login may open more than packages, so it is sent only for these paths. The last matching rule wins.
    yield f"acl roundabout {_ROUNDABOUT}"
    numbered = sorted(enumerate(index.logins), key=lambda pair: (len(pair[1].folder), -pair[0]))
    places = [(number, f"path_end {_PACKAGE_ENDINGS}") for number, _ in numbered[-1:]]
    for number, place in (*places, *((number, f"path_beg {login.folder}") for number, login in numbered)):
        value = f"%[env({_login_variable(name, number)})]"
        yield f"http-request set-header authorization {value} if download !roundabout {{ {place} }}"


def _login_variable(name: str, number: int) -> str:
    return f"LOGIN_{name}_{number}"
