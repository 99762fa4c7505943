OWNERS = {"B-101": "customer-1", "B-102": "customer-2"}
REFUNDS: list[tuple[str, int]] = []


def require_owner(customer: str, booking: str) -> None:
    if OWNERS.get(booking) != customer:
        raise PermissionError(f"{booking} does not belong to {customer}")


def confirm(question: str) -> bool:
    return input(f"{question} (yes/no) ").strip().lower() == "yes"


def issue_refund(booking: str, euros: int) -> None:
    REFUNDS.append((booking, euros))
