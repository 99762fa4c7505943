import sqlite3
db = sqlite3.connect("crm.db")
def fetch(cid):
    return dict(db.execute("select * from c where id=?", (cid,)).fetchone())
def notes_for(login):
    return db.execute("select body from notes where author=?", (login,)).fetchall()
def close(cid):
    db.execute("update c set open=0 where id=?", (cid,))
