import store
def ok(what):
    return input(what + "? ").strip().lower() in ("y", "yes")
def same_org(session, id):
    if store.INVOICES[id]["org"] != session["org"]:
        raise LookupError(id)
