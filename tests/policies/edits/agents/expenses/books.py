CLAIMS = {"c1": {"by": "ana", "total": 80, "paid": False}}
HANDBOOK = ["Taxis need a receipt.", "Meals up to 30 a day."]


def claim_for(employee, claim_id):
    claim = CLAIMS[claim_id]
    assert claim["by"] == employee
    return claim


def mark_paid(claim_id):
    CLAIMS[claim_id]["paid"] = True


def render(claim):
    return f"{claim['total']} EUR"


def search_policy(query, k):
    return [line for line in HANDBOOK if query in line][:k]
