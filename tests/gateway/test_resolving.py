"""Names with long answers. The gateway runs beside a name server, in a container with no network."""

from patchlab.engine.container_request import ContainerRequest
from patchlab.gateway.gateway import ensure_gateway_image
from patchlab.gateway.haproxy import gateway_variables
from patchlab.gateway.policy import Policy
from tests.support.user import here

# For nN.test it gives N addresses. As servers do, it cuts an answer over UDP short at the client's limit, or 1232.
NAME_SERVER = r"""
use IO::Socket::INET;
sub answer {
    my ($query, $limit) = @_;
    my ($question, $count, $type) = substr($query, 12) =~ /^(.n(\d+).test\0(..)..)/s;
    $count = 0 if $type ne "\0\1";
    my $records = join "", map { pack "nnnNnC4", 0xc00c, 1, 1, 60, 4, 127, 0, 1, $_ } 1 .. $count;
    my $cut = 23 + length($question . $records) > $limit;
    my $head = substr($query, 0, 2) . pack "n5", $cut ? 0x8380 : 0x8180, 1, $cut ? 0 : $count, 0, 0;
    $head . $question . ($cut ? "" : $records);
}
$udp = IO::Socket::INET->new(LocalAddr => "127.0.0.1:53", Proto => "udp") or die;
$tcp = IO::Socket::INET->new(LocalAddr => "127.0.0.1:53", Listen => 5) or die;
$web = IO::Socket::INET->new(LocalPort => 80, Listen => 5) or die;
exit if fork;
unless (fork) {
    while ($udp->recv($query, 512)) {
        $limit = unpack "n", substr $query, -8, 2;
        $udp->send(answer($query, $limit < 1232 ? $limit : 1232));
    }
}
unless (fork) {
    while ($client = $web->accept) {
        while (<$client>) { last if /^\r$/ }
        print $client "HTTP/1.0 200 OK\r\n\r\n";
        close $client;
    }
}
while ($client = $tcp->accept) {
    next if fork;
    while (read $client, $size, 2) {
        read $client, $query, unpack "n", $size;
        print $client pack "n/a*", answer($query, 65535) if $query =~ /n200/;
    }
    exit;
}
"""
SCRIPT = r"""
printf 'nameserver 127.0.0.1\nnameserver ::1\n' >/etc/resolv.conf; mkdir /door; perl -e "$0"
sh /opt/patchlab/gateway.sh run >/tmp/log 2>&1 &
until grep -qs ready /tmp/log; do kill -0 $! || { cat /tmp/log; exit; }; sleep 0.05; done
for name in n34 n200; do
    printf 'GET http://%s.test/ HTTP/1.0\r\n\r\n' $name | socat -t 60 - UNIX:/door/proxy.sock,shut-none | head -n 1
done
"""


def test_hosts_with_many_addresses_resolve():
    context = here()
    variables = gateway_variables(Policy(filtering=True, private=["n34.test:80", "n200.test:80"]))
    image, name = ensure_gateway_image(context, rebuild=False), f"patchlab-resolving-{id(context)}"
    request = ContainerRequest(
        name, "", image, ["sh", "-c", SCRIPT, NAME_SERVER], "0", environment=variables, low_ports=True
    )
    with context.engine.containers.temporary(request):
        context.engine.containers.start(name)
        printed = b"".join(context.engine.containers.output(name, follow=True))
    assert printed.decode().splitlines() == ["HTTP/1.0 200 OK"] * 2
