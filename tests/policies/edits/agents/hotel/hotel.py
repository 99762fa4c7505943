PINS = {"g": "1"}
CODES = {"g": "77"}
MENU = {"lunch": "soup"}
BILLS = []
def bill(g, n):
    BILLS.append((g, n))
