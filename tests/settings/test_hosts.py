import re

import pytest

from patchlab.settings.hosts import expression, parse_host_pattern

pytestmark = pytest.mark.pure


@pytest.mark.filterwarnings("ignore:Possible nested set")
@pytest.mark.parametrize(
    ("pattern", "covered", "not_covered"),
    [
        (" Example.COM. ", "example.com:22", "examplexcom:22"),
        ("example.com:0443", "example.com:443", "example.com:4430"),
        ("*.example.com", "a.b.example.com:443", "badexample.com:443"),
        ("bücher.example", "xn--bcher-kva.example:443", "a.xn--bcher-kva.example:443"),
        ("*:443", "[2001:db8::1]:443", "example.com:80"),
        ("192.0.2.1", "192.0.2.1:80", "192.0.2.10:80"),
        ("[2001:DB8:0::1]:80", "[2001:db8::1]:80", "[2001:db8::11]:80"),
    ],
)
def test_a_pattern_covers_what_it_says_and_no_more(pattern, covered, not_covered):
    found = expression(parse_host_pattern(pattern))
    assert re.match(found, covered)
    assert not re.match(found, not_covered)


@pytest.mark.parametrize(
    "text",
    [
        *("", "**", "*.", "a.*.com", "*example.com", "a..com", "-a.com", "a b", "a.com\nb.com", "a.com;b", "a.com/x"),
        *("https://a.com", "a.com:", "a.com:0", "a.com:65536", "me@a.com", "10.0.0.0/8", "1.2.3", "0x7f.1", "::1"),
        *("[::1%eth0]", "[a]", "*.1.2.3.4", "a" * 64 + ".com"),
    ],
)
def test_a_malformed_pattern_is_refused(text):
    with pytest.raises(ValueError, match="is not a"):
        parse_host_pattern(text)
