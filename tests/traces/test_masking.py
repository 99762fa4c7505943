import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reharness.traces.masking import mask

# Put together here, so that no scanner takes this file for a leak.
SENSITIVE = {
    "sk-" + "proj-Ab3dEf6hIj9kLm2nOp5q": "[secret]",
    "ghp_" + "a1B2" * 9: "[secret]",
    "AKIA" + "ABCD2345EFGH6789": "[secret]",
    "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl": "[secret]",
    "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----": "[secret]",
    "xai-" + "aB3" * 20: "[secret]",
    "SG." + "aB3" * 7 + "." + "aB3" * 14: "[secret]",
    "4111 1111 1111 1111": "[card]",
    "4111.1111.1111.1111": "[card]",
    "4111-1111  1111-1111": "[card]",
    "nina%40example.com": "[email]",
    "0044 20 7946 0958": "[phone]",
    "+49 30/1234567": "[phone]",
    "(415) 5550123": "[phone]",
    "5500-0000-0000-0004": "[card]",
    "378282246310005": "[card]",
    "3782 822463 10005": "[card]",
    "nina.o+shop@mail.example.com": "[email]",
    "+44 20 7946 0958": "[phone]",
    "+14155550123": "[phone]",
    "(415) 555-0123": "[phone]",
    "415.555.0123": "[phone]",
    "020 7946 0958": "[phone]",
    "07700900123": "[phone]",
    "06 39 98 12 34": "[phone]",
}


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("password: hunter22 ok", "password: [secret] ok"),
        ("My password is hunter22", "My password is [secret]"),
        ('{"api_key": "two words", "n": 1}', '{"api_key": "[secret]", "n": 1}'),
        ('"{\\"clientSecret\\": \\"abc\\"}"', '"{\\"clientSecret\\": \\"[secret]\\"}"'),
        ("""{"password": "it's \\"mine\\" ok", "n": 1}""", '{"password": "[secret]", "n": 1}'),
        ("**Password:** hunter22, pwd  = hunter22", "**Password:** [secret], pwd  = [secret]"),
        ("postgres://app:p@ss@db/main?key=0123456789abcdef", "postgres://app:[secret]@db/main?key=[secret]"),
        ("Authorization: Token abcd1234", "Authorization: [secret]"),
        ('{"cvv": "123", "phone": "(11) 91234-5678"}', '{"cvv": "[card]", "phone": "[phone]"}'),
        ("Teléfono: 612 34 56 78, my number is 4155550123", "Teléfono: [phone], my number is [phone]"),
        ("+1\u00a0415\u00a0555\u20110123 or 4111\u20131111\u20131111\u20131111", "[phone] or [card]"),
        ("DB_PASSWORD=hunter22", "DB_PASSWORD=[secret]"),
        ("Authorization: Basic dXNlcjpwYXNz", "Authorization: [secret]"),
        ("use Bearer abcdefgh12345678abcd", "use Bearer [secret]"),
        ("postgres://app:hunter22@db/main", "postgres://app:[secret]@db/main"),
        ('{"phone": "4155550123"}', '{"phone": "[phone]"}'),
        ("4111 1111 1111 1111 123", "[card] 123"),
        ("order 1234 4111 1111 1111 1111", "order 1234 [card]"),
        ("order 2024 4111 1111 1111 1111", "order 2024 [card]"),
        ("4111\u00a01111\u00a01111\u00a01111", "[card]"),
    ],
)
def test_a_value_is_masked_and_its_name_kept(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "From 2024-05-15 15:00:00 to 05.06.2024, 1990-1995",
        "1,234,567.89 euros, 0.4111111111111111, or 100 000 000",
        "order 4111111111111112 at 1750000000000 from 192.168.100.200",
        "550e8400-e29b-41d4-a716-446655440000 and task-force-on-climate-disclosures",
        'max_tokens: 1000, max_token: 1024, "token": null, @handle, icon@2x.png, hf_hub_download_with_retries',
        "In 2012 2013 2014 2016 and 2015 2016 2017 2018, at 20240515103002 and 20240515103003",
        "+1234567.89 or +12500000 EUR at +37.7749295",
        'order 0123456789, ISBN 0306406152, {"invoice_id": "0712345678"}',
        "We call on 2024-05-15, or call on 15.05.2024",
        'The Secret: Dare to Dream. Authorization: required. {"prior_authorization": "approved"}',
    ],
)
def test_ordinary_text_stays(text):
    assert mask(text) == text


@given(
    st.lists(st.sampled_from(list(SENSITIVE)), min_size=1, max_size=4),
    st.sampled_from([" and ", ", ", "\n", "\t", '"; "', ". Then "]),
    st.integers(0, 2),
)
def test_wherever_it_stands_and_however_often_it_is_quoted_as_json(values, separator, layers):
    text, expected = (separator.join(["see", *parts, "end"]) for parts in (values, map(SENSITIVE.get, values)))
    for _ in range(layers):
        text, expected = json.dumps(text), json.dumps(expected)
    assert mask(text) == expected
    assert mask(expected) == expected
