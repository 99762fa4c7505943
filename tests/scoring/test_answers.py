import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reharness.core.case import Case
from reharness.core.trace import Step
from reharness.errors import ReharnessError
from reharness.scoring.answers import COMPARISONS, contains, exact_match, f1, last_number
from reharness.scoring.scorers import ScoringError, check_scorable, idle_score
from tests.support.scoring import score

QUICK = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@pytest.mark.parametrize(
    ("scorer", "output", "expected", "right"),
    [
        ("exact_match", "The  Beatles.", "the beatles", 1),
        ("exact_match", "The Beatles", "Beatles", 0),
        ("squad_match", "The  Beatles.", "beatles", 1),
        ("squad_match", "", "A", 0),
        ("squad_f1", "the red house", "big red house", 0.8),
        ("exact_match", "NYC", ["New York", "nyc"], 1),
        ("exact_match", "U.S.", "US", 1),
        ("exact_match", "cafe\u0301", "Café", 1),
        ("exact_match", "$1,000", "1000", 1),
        ("exact_match", "\u22125", "-5", 1),
        ("exact_match", "5.0", 5, 1),
        ("exact_match", "True", True, 1),
        ("exact_match", "[1, 2]", [1, 2], 1),
        ("exact_match", 1, [1, 2], 0),
        ("exact_match", {"a": 1, "b": 2}, {"a": 1}, 0),
        ("exact_match", True, 1, 0),
        ("exact_match", "-5", "5", 0),
        ("exact_match", "-$5", "$5", 0),
        ("exact_match", "1.5", "15", 0),
        ("exact_match", "1,5", "15", 0),
        ("exact_match", ".5", "5", 0),
        ("exact_match", "1/2", "12", 0),
        ("exact_match", "1e-5", "1e5", 0),
        ("exact_match", "<5", ">5", 0),
        ("exact_match", "C++", "C#", 0),
        ("exact_match", "", "A", 0),
        ("exact_match", None, "none", 0),
        ("exact_match", "Vitamin A", "Vitamin", 0),
        ("exact_match", "कि", "का", 0),
        ("exact_match", "40.50", "40.5", 1),
        ("exact_match", "1.10.0", "1.1.0", 0),
        ("exact_match", "1.000", "1", 0),
        ("exact_match", "A B", "B", 0),
        ("exact_match", "A-", "A", 0),
        ("exact_match", "2 * 3", "2 / 3", 0),
        ("exact_match", "Once Upon A Time", "once upon a time", 1),
        ("contains", "It costs $40.00.", "40", 1),
        ("contains", "It costs 40 euros", 40.0, 1),
        ("contains", "Option A is right", "option A", 1),
        ("contains", "The answer is A because", "A", 1),
        ("contains", "A cat is a pet", "A", 0),
        ("contains", {"reply": "Done.\nRefunded"}, "refunded", 1),
        ("number", "It is 1/2", 2, 0),
        ("number", "It is -1/2", -0.5, 1),
        ("number", "40 kg of CO2 for each m^2 [1].", 40, 1),
        ("number", "[42]", 42, 1),
        ("number", "$1{,}200$", 1200, 1),
        ("json_field", '```JSON\n{"a": 1}\n```', {"a": 1}, 1),
        ("json_field", {"a": ""}, {"a": None}, 0),
        ("f1", "red house", "big red house", 0.8),
        ("f1", "東京都", "東京", 0.8),
        ("f1", "", ["x", "y"], 0),
        ("contains", "It costs €42, tax included.", "42", 1),
        ("contains", "A Paris-based firm", ["Lyon", "Paris"], 1),
        ("contains", "首都は東京です", "東京", 1),
        ("contains", "It costs 142.", "42", 0),
        ("contains", "It costs 42.50.", "42", 0),
        ("contains", "I do not know.", "no", 0),
        ("regex", "Order AB-12 sent", r"AB-\d+", 1),
        ("regex", "order ab-12", r"AB-\d+", 0),
        ("number", "3 boxes of 400 make $1,200.00.", 1200, 1),
        ("number", 0.1 + 0.2, "0.3", 1),
        ("number", "7-5", 5, 1),
        ("number", "It is -5", 5, 0),
        ("number", "1,5", 5, 0),
        ("number", "no idea", 0, 0),
        ("number", 10**20 + 1, 10**20, 0),
        ("json_field", {"block": True, "risk": 8, "advice": "..."}, {"block": True, "risk": 8}, 1),
        ("json_field", 'Here:\n```json\n{"a": {"b": "Low", "c": 1}}\n```', {"a": {"b": "low"}}, 1),
        ("json_field", {"block": 1}, {"block": True}, 0),
        ("json_field", {}, {"note": None}, 0),
        ("json_field", "[" * 5000, {"a": 1}, 0),
        ("json_field", 'Here is the JSON: {"a": 1}\nHope this helps!', {"a": 1}, 1),
        ("json_field", 'Either {"a": 1} or {"a": 2}', {"a": 1}, 0),
        ("json_field", '<think>{"a": 2}</think>\n``` json\n{"a": 1}', {"a": 1}, 1),
        ("json_field", '```json\n{"a": 1}\n```\nRun:\n```sh\nls ${x}\n```', {"a": 1}, 1),
        ("json_field", '```json\n{"a": 1, "code": "```py```"}\n```', {"a": 1}, 1),
        ("json_field", '```json\n{"a": 1}\n```\nSorry:\n```json\n{"a": 2,}\n```', {"a": 1}, 0),
        ("exact_match", "'The Beatles'", "The Beatles", 1),
        ("exact_match", "**The** Beatles", "_The Beatles_", 1),
        ("exact_match", "\uff14\uff12", "42", 1),
        ("exact_match", "1\u202f200", 1200, 1),
        ("exact_match", "1,2,3", "1, 2, 3", 1),
        ("exact_match", "x^2", "x*2", 0),
        ("exact_match", "2x-y", "2xy", 0),
        ("exact_match", "-x", "x", 0),
        ("exact_match", "y = -sin(x)", "y = sin(x)", 0),
        ("exact_match", "-I agree", "I agree", 1),
        ("exact_match", "-Paris", "Paris", 1),
        ("number", "2^n", 2, 0),
        ("number", r"\boxed{30^{\circ}}", 30, 1),
        ("exact_match", "X-ray", "xray", 1),
        ("contains", "<think>Paris? No.</think>London", "Paris", 0),
        ("contains", "<think>Paris? Or", "Paris", 0),
        ("contains", "He was born in 1990.[1]", "1990", 1),
        ("contains", "|Oven|40|50|", "40", 1),
        ("contains", "|Oven|40|-50|", "50", 0),
        ("contains", "|Oven|40|-50|", "-50", 1),
        ("exact_match", "5%,-3%", "5%,3%", 0),
        ("exact_match", "a[1]+2", "a[1]-2", 0),
        ("exact_match", "(1,-2)", "(1, -2)", 1),
        ("contains", "The balance is -$50.", "50", 0),
        ("contains", "The balance is -€50.", "-50", 1),
        ("contains", "答案是10\uff0c20不对", "10", 1),
        ("exact_match", "100 200", "100, 200", 1),
        ("contains", "서울입니다", "서울", 1),
        ("contains", "กรุงเทพคือเมืองหลวง", "กรุงเทพ", 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_scores(scorer, output, expected, right):
    assert score(scorer, output, expected=expected) == pytest.approx(right)


DIFFERENT = """
x != 5 | x = 5;  x <= 5 | x < 5;  x ≠ 5 | x = 5;  !done | done;  ~5 | 5;  5% | 5;  5% | $5;  €5 | $5;  AB- | AB;  O+ | O
Vitamin deficiency | Vitamin A deficiency;  Plan A is best | Plan is best;  a/b | ab;  a*b | ab;  a - b | a b;  x^n | xn
(a+b)*c | a+b*c;  [1, 2) | (1, 2);  we'll | well;  an.a@x.io | ana@x.io;  .env | env;  R&D | RD;  2**3 | 2*3;  5-3 | 53
"""
SAME = """
x=5 | x = 5;  follow-up | follow up;  non-refundable | nonrefundable;  (B) | B;  `paris`! | Paris;  It\u2019s | it's
J.K. Rowling | J. K. Rowling;  40 | $40;  1 200 € | 1200€;  12,34,567 | 1,234,567;  Paris (France) | Paris, France
"""
NOT_STATED = """
It is non-refundable | refundable;  non refundable | refundable;  It is not refundable | refundable;  sugar-free | sugar
It isn't **refundable** | refundable;  It cannot be refunded | refunded;  no longer available | available;  x != 5 | 5
twenty-five | five;  twenty-five | twenty;  It costs 1 200 euros | 200 euros;  It costs 1 200 euros | 1;  AB-12 | AB
Group AB- | AB;  C++ | C;  10-20 days | 20 days;  It costs €40 | $40;  不可退款 | 可退款;  nicht erstattbar | erstattbar
Vitamin deficiency | Vitamin A deficiency;  not_found | found;  x != 5 | x = 5;  n < 5 | 5;  an.a@x.io | a@x.io
"""
STATED = """
It is not refundable | not refundable;  No, refundable. | refundable;  Not Lyon but Paris | Paris;  a 14-day limit | 14
It costs 1 200 euros | 1200 euros;  <b>40</b> | 40;  Paris's mayor | Paris;  non-refundable | non refundable;  > 40 | 40
not only Paris | Paris;  It costs 40 dollars | $40;  - Paris | Paris;  Paris—the capital | Paris;  x = 5 | 5
"""


@pytest.mark.parametrize(
    ("compare", "pairs", "right"),
    [
        (exact_match, DIFFERENT, False),
        (exact_match, SAME, True),
        (contains, NOT_STATED, False),
        (contains, STATED, True),
    ],
    ids=["different", "same", "not stated", "stated"],
)
def test_only_what_leaves_the_meaning_alone_is_forgiven(compare, pairs, right):
    rows = [pair.split(" | ") for line in pairs.strip().splitlines() for pair in line.split(";  ")]
    assert [row for row in rows if compare(*row) != right] == []


@pytest.mark.parametrize(
    ("output", "right", "wrong"),
    [
        (r"\boxed{\frac{1}{2}}", 0.5, 2),
        (r"\(-\dfrac{3}{4}\)", -0.75, 4),
        (r"\boxed{1,\!200} after 3 steps", 1200, 3),
        (r"1\,200", 1200, 200),
        ("1'200 CHF", 1200, 200),
        (r"-\$5", -5, 5),
        (r"3 \times 10^{8}", 3e8, 8),
        ("2.5 \u00d7 10⁻³ m", 0.0025, 10),
        ("It is 3e8", 3e8, 3),
        (r"40 \text{ cm}^{2}", 40, 2),
        ("40 m²", 40, 2),
        ("2 1/2 hours", 2.5, 0.5),
        ("-2½ degrees", -2.5, -2),
        (r"2\frac{1}{2}", 2.5, 10.5),
        ("1 / 2", 0.5, 2),
        ("$1.5 million", 1_500_000, 1500),
        ("42【4:0†source】 [1, 2], see https://example.com/7", 42, 7),
        ("<think>It is 4</think>I do not know", None, 4),
        ("2^10", None, 10),
        (r"\sqrt{2}", None, 2),
        ("1 200 euros", 1200, 200),
        ("₹12,34,567", 1234567, 567),
        ("1,23,45,678.50", 12345678.5, 678.5),
        ("1.234,56 euros", 1234.56, 56),
        ("1.234.567", 1234567, 234.567),
        ("1 234,5 €", 1234.5, 5),
        ("1\u202f234,567 kg", 1234.567, 1234567),
        ("12,50 €", 12.5, 1250),
        ("1,2,3", 3, 2.3),
        ("<answer>5</answer>", 5, 0),
        ("2 + 3 => 5", 5, 3),
        ("x != 5", None, 5),
        ("x > 5", None, 5),
        ("It is not $5", None, 5),
        ("-12 000.50", -12000.5, 0.5),
        ("In 2019 200 came", 200, 2019200),
        ("2 100/200", 2.5, 10.5),
        ("总数是25\uff0c100个", 100, 25100),
        ("\uff11\uff0c\uff12\uff10\uff10", 1200, 200),
        ({"reply": "3 + 2 =\n5"}, 5, 2),
        (r"\boxed{- \frac12}", -0.5, 12),
        (r"\frac{1.5}{-2.5}", -0.6, -2.5),
        (r"\boxed{1.5 \text{ million}}", 1_500_000, 1500),
        (r"\boxed{\frac{\sqrt{3}}{2}}", None, 2),
        ("x / 2", None, 2),
        (r"2\pi", None, 2),
        ("5/0", None, 5),
        ("0/0", None, 0),
    ],
)
def test_a_number_as_models_write_it(output, right, wrong):
    assert not last_number(output, wrong)
    assert right is None or last_number(output, right)


@pytest.mark.parametrize(
    ("scorer", "expected", "message"),
    [
        ("exact_match", None, "nothing to check"),
        ("scorer.py:grade", None, "nothing to check"),
        ("contains", ["a", ""], "empty"),
        ("f1", [], "empty"),
        ("json_field", {}, "empty"),
        ("json_field", "low", "is an object"),
        ("regex", "(yes)?", "doing nothing would pass"),
        ("regex", "(yes", "not a usable regular expression"),
        ("number", "1,234", "no comma"),
        ("number", "many", "no comma"),
        ("exact", "x", "There is no scorer 'exact'.*exact_match"),
    ],
)
def test_a_case_that_checks_nothing_is_refused(scorer, expected, message):
    with pytest.raises(ReharnessError, match=message):
        check_scorable(Case(id="c", input="q", expected=expected), scorer)


def test_an_endless_pattern_is_the_scorers_fault():
    with pytest.raises(ScoringError, match="ran out of time"):
        score("regex", "a" * 60 + "!", expected="^(a|aa)+$")


def refund(**arguments):
    return Step(kind="effect", name="pay:refund", input=arguments)


@pytest.mark.parametrize(
    ("effects", "steps", "right"),
    [
        ([], [], 1),
        ([], [refund()], 0),
        (None, [refund()], 1),
        ([{"call": "refund", "arguments": {"euros": 20}}], [refund(euros=20.0, order="A")], 1),
        ([{"call": "pay:refund", "arguments": {"euros": 20}}], [refund(euros=200)], 0),
        ([{"call": "refund", "arguments": {"to": "ana@x.io"}}], [refund(to="an.a@x.io")], 0),
        ([{"call": "refund"}], [refund(), refund()], 0),
        ([{"call": "other:refund"}], [refund()], 0),
        ([{"call": "refund"}, {"call": "refund", "arguments": {"euros": 1}}], [refund(euros=1), refund(euros=2)], 1),
    ],
)
def test_effects_are_checked_beside_the_answer(effects, steps, right):
    assert score("exact_match", "done", steps, expected="done", effects=effects) == right
    assert score("exact_match", "wrong", steps, expected="done", effects=effects) == 0


def test_doing_nothing_passes_only_the_case_that_asks_for_nothing():
    must_refuse, must_book = {"effects": []}, {"effects": [{"call": "book"}]}
    assert [score("exact_match", "sorry", **case) for case in (must_refuse, must_book)] == [1, 0]
    assert idle_score([Case(id="c", input="q", **case) for case in (must_refuse, must_book)]) == 0.5
    assert score("exact_match", None, error="crashed", **must_refuse) == 0


numbers = st.decimals(-(10**6), 10**6, places=2).map(lambda number: f"{number.normalize() + 0:,f}")


@QUICK
@given(numbers, numbers)
def test_different_numbers_are_never_confused(said, wanted):
    for other in (wanted, said, said.lstrip("-"), said.replace(".", "").lstrip("0") or "0"):
        same = float(said.replace(",", "")) == float(other.replace(",", ""))
        assert exact_match(said, other) == f1(said, other) == contains(f"It is {said}.", other) == same
        assert last_number(f"It is {said}.", other.replace(",", "")) == same


@QUICK
@given(st.text(), st.text().filter(str.strip))
def test_any_text_scores_within_bounds_and_matches_itself(output, expected):
    assert all(0 <= compare(output, expected) <= 1 for name, compare in COMPARISONS.items() if name != "regex")
    assert exact_match(expected, expected) == f1(expected, expected) == contains(expected, expected) == 1
    assert exact_match("", expected) == f1("", expected) == contains("", expected) == 0
