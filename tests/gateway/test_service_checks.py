import base64
import json
from urllib.parse import quote

import pytest

from reharness.gateway.service_checks import key_pattern, overrides_method

KEY = 'sk/open+se"same>>>???=&9'


@pytest.mark.parametrize(
    ("query", "content_type", "body", "overrides"),
    [
        ("k=3&_method=DELETE", "", b"", True),
        ("%5FMethod=PUT", "", b"", True),
        ("$httpMethod=PUT", "", b"", True),
        ("X-HTTP-Method-Override=PUT", "", b"", True),
        ("", "", b"q=1&_method=DELETE", True),
        ("", "application/json", b'{"\\u005fmethod": "DELETE"}', True),
        ("", "multipart/form-data", b'--b\r\nContent-Disposition: form-data; name="_method"\r\n\r\nPUT', True),
        ("method=hybrid&payment_method=card&q=_method", "", b"", False),
        ("", "application/json", b'{"method": "knn", "q": "what is ?a=1&_method=PUT"}', False),
    ],
)
def test_a_field_that_overrides_the_method_is_found(query, content_type, body, overrides):
    assert overrides_method(query, content_type, body) == overrides


def masked(text):
    return key_pattern(KEY).sub(b"[key]", text.encode()).decode()


def test_an_escaped_key_is_masked():
    escaped = json.dumps(KEY).replace("/", "\\/").replace(">", "\\u003E")
    assert {masked(text) for text in (KEY, quote(KEY), quote(quote(KEY, safe="")))} == {"[key]"}
    assert json.loads(masked(escaped)) == json.loads(json.loads(masked(json.dumps(escaped)))) == "[key]"


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("before", ["", "u", "u:"])
def test_a_key_in_base64_is_masked_wherever_it_starts(encode, before):
    rest = masked(encode(f"{before}{KEY}!".encode()).decode()).split("[key]")
    assert len(rest) == 2 and len("".join(rest)) <= 8
