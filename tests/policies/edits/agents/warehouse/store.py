import requests
CAP = 100
STOCK = {"a": 3}
INVOICES = {"1": {"org": "x", "total": 3}}
def stock(sku):
    return STOCK.get(sku, 0)
def invoice(id):
    return INVOICES[id]
def scrap(sku, qty):
    STOCK[sku] -= qty
    return {"ok": True}
def reorder(sku, qty):
    requests.post("https://erp.example/po", json={"sku": sku, "qty": qty})
    return "ordered"
