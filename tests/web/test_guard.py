import re
import socket

import psutil
import pytest
from starlette.routing import Mount

from patchlab.web.guard import Login
from patchlab.web.server import ROUTES
from tests.support.user import wait_until
from tests.support.web import Server

# It answers with the request that it got.
ECHO = r"""perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 8000, Listen => 9, ReuseAddr => 1);
    print STDERR "up\n"; while ($c = $s->accept) { next if fork; $r = ""; while (<$c>) { last if /^\r$/; $r .= $_ }
    print $c "HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\n$r"; exit } continue { close $c }'"""
REACH = """async ([origin, lab]) => {
    const framed = Object.assign(document.createElement("iframe"), {src: origin});
    const loaded = new Promise((resolve) => framed.onload = resolve);
    document.body.append(framed);
    await loaded;
    await fetch(`${origin}/labs/${lab}/stop`, {method: "POST", mode: "no-cors", credentials: "include"}).catch(() => 0);
    return await fetch(origin, {credentials: "include"}).then(() => "read", () => "refused");
}"""


@pytest.mark.pure
def test_no_route_answers_without_the_login_or_for_another_host_or_origin(user):
    server = Server(user)
    port, cookie = server.address.port, server.log_in().headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and "Domain" not in cookie
    refusals = [
        *({"Cookie": one} for one in (None, "patchlab=guess", f"patchlab={server.address.query[6:]}", "patchlab=\xe9")),
        *({"Host": one} for one in (f"localhost:{port}", f"127.0.0.1:{port}", "other.test", server.address.hostname)),
        *({"Origin": one} for one in ("http://other.test", "null", f"http://{server.address.hostname}:1")),
        *({"Sec_Fetch_Site": one} for one in ("same-site", "cross-site")),
    ]
    for route in ROUTES:
        path = "/static/app.js" if isinstance(route, Mount) else re.sub(r"\{.*?\}", "0", route.path)
        fields = {} if "POST" in getattr(route, "methods", ()) else None
        for headers in refusals + [{"Origin": None}] * (fields is not None):
            refused = server.ask(path, fields, **headers)
            assert refused.status == (401 if "Cookie" in headers else 403), (path, headers)
            assert server.address.hostname not in refused.text + str(refused.headers)
        allowed = server.ask(path, fields)
        assert allowed.status in (200, 400, 404) and "This is a bug" not in allowed.text, (path, allowed.text)
        policy = allowed.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy

    assert server.ask("/?token=guess", Cookie=None).status == 401
    assert server.ask(f"/?{server.address.query}", Host=f"localhost:{port}").status == 403
    assert server.ask("/new", {}, Content_Length=str(2**30)).status == 413
    user.write("page.html", "private")
    assert server.ask(f"/benchmarks/../..{user.home}/page.html").status == 404
    assert server.ask(f"/benchmarks/{user.home}/page.html").status == 404
    listening = [one for one in psutil.Process(server.process.pid).net_connections() if one.status == "LISTEN"]
    assert {one.laddr.ip for one in listening} in ({"127.0.0.1"}, {"127.0.0.1", "::1"})
    assert user.error("web", f"--port={port}")["code"] == "port_unavailable"
    server.stop()


@pytest.mark.pure
def test_the_token_on_a_browsers_command_line_works_once():
    login = Login(8000)
    once = login.single_use_url().partition("=")[2]
    assert [login.accepts(one) for one in (once, once, login.token, login.token, "")] == [
        True,
        False,
        True,
        True,
        False,
    ]


def test_a_page_from_a_sandboxs_port_gets_no_cookie_and_cannot_use_the_app(user, project, browse):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = f"git ls-remote https://other.test/; {ECHO}"
    lab = user.json("create", project, "--tool=shell", f"--port={port}:8000", "--detach", "-p", script)["id"]
    wait_until(lambda: "up\n" in user.run("logs", lab).out)
    with browse() as app:
        other, (cookie,) = app.page.context.new_page(), app.page.context.cookies()
        # The last is the worst case: the sandbox has learnt the app's host name, and so gets its cookie.
        for host, gets_cookie in (("127.0.0.1", False), ("localhost", False), (app.server.address.hostname, True)):
            assert (cookie["value"] in other.goto(f"http://{host}:{port}/").text()) == gets_cookie
            assert other.evaluate(REACH, [app.server.origin, lab]) == "refused"
            assert "Labs" not in other.frames[1].content()
        other.close()

        app.shows("Refused other.test:443")
        app.follow("Refused other.test")
        app.shows("The sandbox was refused other.test:443")
        app.check("lab-refused")
        app.press("Allow")
        app.shows("Allowed other.test.")
    assert user.json("inspect", lab)["options"]["allowed_hosts"] == ["other.test"]
    assert user.lab(lab)["status"] == "running"
