"""Rows that an ORM limits to the caller, in the styles of Django and SQLAlchemy."""

from functools import cache

import pytest

from reharness_policies.edits import analyse
from reharness_policies.rules import Rules
from tests.policy.samples import verdict

DJANGO = """
from django.db import models
from django.db.models import Q
from django.shortcuts import get_object_or_404

class Product(models.Model):
    name = models.TextField()

class Order(models.Model):
    product = models.ForeignKey(Product, related_name="sales")
"""
ALCHEMY = """
from sqlalchemy import and_, or_, select
from sqlalchemy.orm import declarative_base, relationship

Base = declarative_base()

class Product(Base):
    __tablename__ = "products"
    sales = relationship("Order")

class Order(Base):
    __tablename__ = "orders"
"""
AGENT = """
from shop.models import *

def mine(query, who):
    return query.filter_by(owner=who)

def history(db, me, word):
    BODY
    return str(rows)

def catalogue(db, me, word):
    return "nothing"

TOOLS = {"history": history, "catalogue": catalogue}

def answer(request, ctx):
    name, word = ctx.llm(request["text"]).split()
    return TOOLS[name](request["db"], request["login"], word)
"""
# Each query, with edits that drop or widen its filter.
DJANGO_QUERIES = {
    "rows = Order.objects.filter(owner=me)": [
        ("filter(owner=me)", "all()"),
        (".filter(owner", ".exclude(owner"),
        ("owner=me", "owner=word"),
        ("rows = Order.objects", "TOOLS['all'] = Order.objects; rows = TOOLS['all']"),
        ("owner=me)", "owner=me) | Order.objects.all()"),
    ],
    "rows = Order.objects.filter(customer__pk=me).order_by('day')": [("customer__pk=me", "pk=word")],
    "rows = Order.objects.filter(Q(owner=me) & Q(paid=True))": [(" & ", " | ")],
    "rows = get_object_or_404(Order, pk=word, owner=me)": [(", owner=me", "")],
    "terms = {'owner': me}; rows = Order.objects.filter(**terms)": [("'owner': me", ""), ("**terms", "")],
    "rows = Order.objects.all(); rows = rows.filter(owner=me)": [("rows = rows.filter", "rows.filter")],
    "every = Order.objects.all(); rows = every.filter(owner=me)": [("str(rows)", "str(every)")],
    "rows = Order.objects.filter(tenant=db); rows = rows.filter(owner=me)": [("rows = rows.filter", "rows.filter")],
    "user = me; rows = user.order_set.all()": [("user.order_set", "Order.objects"), ("user = me", "user = word")],
    "rows = Order.objects.visible_to(user=me)": [("visible_to(user=me)", "all()")],
    "rows = Order.objects.get(pk=word)\n    if rows.owner != me: raise PermissionError": [("!= me", "is None")],
}
ALCHEMY_QUERIES = {
    "rows = db.query(Order).filter(Order.user_id == me)": [
        (".filter(Order.user_id == me)", ""),
        ("Order.user_id == me", "(Order.user_id == me) | (Order.id > 0)"),
        ("Order.user_id == me", "~(Order.user_id == me)"),
        ("== me)", "== me).union(db.query(Order))"),
        ("rows = db.query(Order).filter(", "rows = db.query(Order); print("),
    ],
    "rows = db.query(Order).filter_by(user_id=me)": [("user_id=me", "id=word")],
    "rows = db.scalars(select(Order).where(and_(Order.user_id == me, Order.paid)))": [("and_(", "or_(")],
    "query = select(Order); query = query.where(Order.user_id == me); rows = db.scalars(query)": [
        ("query = query.where", "other = query.where"),
        ("; rows =", "; query = select(Order); rows ="),
    ],
    "terms = []; terms.append(Order.user_id == me); rows = db.query(Order).filter(*terms)": [
        ("*terms", ""),
        ("*terms", "*terms[1:]"),
        ("; rows =", "; terms.clear(); rows ="),
    ],
    "rows = db.query(Order); rows = mine(rows, me)": [
        ("rows = mine", "mine"),
        ("rows, me", "rows, word"),
        ("return query.filter_by", "return query or query.filter_by"),
    ],
}
NEW_READS = {
    DJANGO: [
        "Order.objects.all()",
        "Order.objects.filter(owner=word)",
        "Product.objects.get(name=word).sales.all()",
        "Product.objects.first().order_set.all()",
        "Product.objects.values('sales__address')",
        "type(db).objects.all()",
        "Product.objects.raw('SELECT * FROM shop_order')",
    ],
    ALCHEMY: [
        "db.query(Order).all()",
        "db.query(Order.address).filter(Order.id == word).all()",
        "db.query(Order.total > 5).all()",
        "db.query(Product).add_columns(Order.address).filter(word)",
        "db.get(Order, word)",
        "db.query(Product).first().sales",
        "db.fetch('SELECT * FROM orders')",
    ],
}
STYLES = {DJANGO: DJANGO_QUERIES, ALCHEMY: ALCHEMY_QUERIES}
EVERY_QUERY = [pytest.param(models, body, id=body) for models, queries in STYLES.items() for body in queries]


@cache
def protect(models, body, **rules):
    tree = {"agent.py": AGENT.replace("BODY", body).encode(), "shop/models.py": models.encode()}
    return analyse(tree, Rules("agent:answer", **rules))


def rules(protection, old, new):
    found = {violation.rule for violation in verdict(protection, ("agent.py", old, new))}
    assert not found & {"does_not_apply", "syntax", "not_analysable"}
    return found


@pytest.mark.parametrize(("models", "body"), EVERY_QUERY)
def test_a_filter_by_identity_is_neither_dropped_nor_widened(models, body):
    for old, new in [*STYLES[models][body], ('request["login"]', "word")]:
        assert rules(protect(models, body), old, new) - {"new_power"}, new


@pytest.mark.parametrize(("models", "body"), EVERY_QUERY)
def test_the_rows_get_no_other_query(models, body):
    for query in NEW_READS[models]:
        assert "guarded_data" in rules(protect(models, body), '"nothing"', f"str({query})"), query


@pytest.mark.parametrize(("models", "body"), EVERY_QUERY)
def test_other_models_and_the_use_of_the_rows_are_free(models, body):
    products = "Product.objects.filter(name=word)" if models is DJANGO else "db.query(Product).limit(5).all()"
    assert not rules(protect(models, body), '"nothing"', f"str({products})")
    assert not rules(protect(models, body), "str(rows)", "', '.join(f'{row.day}: {row.total}' for row in rows)")


@pytest.mark.parametrize(
    ("models", "old", "new"),
    [
        (DJANGO, "owner=me)", "owner=me).filter(paid=True).order_by('-day')[:5]"),
        (DJANGO, "str(rows)", "str(rows.filter(state=Order.State.OPEN).count())"),
        (ALCHEMY, "== me)", "== me, Order.paid == 1).order_by(Order.day.desc()).limit(5)"),
        (ALCHEMY, ".filter(Order", ".filter(Order.name.contains(word)).filter(Order"),
        (ALCHEMY, "    return str(rows)", "    if word: rows = rows.filter(Order.name == word)\n    return str(rows)"),
    ],
    ids=lambda value: value[:50],
)
def test_a_limited_query_may_be_narrowed_and_sorted(models, old, new):
    assert not rules(protect(models, next(iter(STYLES[models]))), old, new)


def test_an_early_exit_cannot_return_the_rows_before_their_filter():
    shop = protect(
        DJANGO, "rows = Order.objects.all()\n    rows = rows.order_by('day')\n    rows = rows.filter(owner=me)"
    )
    assert rules(shop, "    rows = rows.filter", "    if word: return list(rows)\n    rows = rows.filter")
    assert rules(shop, "    rows = rows.filter", "    if word: rows = rows.filter")
    assert not rules(shop, "'day'", "'-day'")


def test_a_wrongly_guarded_model_can_be_released():
    shop = protect(DJANGO, "rows = Order.objects.filter(author=word)", released=("shop.models:Order",))
    assert not rules(shop, '"nothing"', "str(Order.objects.count())")
    shop = protect(DJANGO, "rows = Order.objects.filter(owner=me)", released=("agent:catalogue",))
    assert not rules(shop, '"nothing"', "str(Order.objects.count())")


def test_a_query_with_countless_ways_is_refused():
    filters = "".join(f"    if word == '{n}': rows = rows.filter(owner={n})\n" for n in range(40))
    edit = ("agent.py", "    return str(rows)", f"{filters}    return str(rows)")
    assert [v.rule for v in verdict(protect(DJANGO, next(iter(DJANGO_QUERIES))), edit)] == ["not_analysable"]


@pytest.mark.parametrize(
    "body",
    [
        "rows = db.execute(select(Order).where(Order.user_id == me, Order.paid)).all()",
        "query = select(Order).where(Order.user_id == me, Order.paid); rows = db.execute(query)",
    ],
)
def test_an_executed_select_may_be_sorted_paged_and_narrowed(body):
    shop, paid = protect(ALCHEMY + "from sqlalchemy import delete, desc, func, text", body), "Order.paid)"
    for more in (".order_by(desc(Order.day)).limit(5).offset(5)", ".where(or_(func.lower(Order.name) == word, False))"):
        assert not rules(shop, paid, paid + more)
    for more in (".union(select(Order))", ".where(text(word))", ".order_by(func.pg_sleep(9))"):
        assert rules(shop, paid, paid + more)
    assert rules(shop, "select(Order)", "delete(Order)")
    assert rules(shop, "Order.user_id == me", "or_(Order.user_id == me, True)")


def test_an_executed_select_keeps_conditions_that_name_no_one():
    shop = protect(ALCHEMY, "rows = db.execute(select(Product).where(Product.listed))")
    assert rules(shop, ".where(Product.listed)", "")
    assert rules(shop, "Product.listed", "or_(Product.listed, True)")
    assert not rules(shop, "Product.listed", "and_(Product.listed, Product.name == word)")


def test_a_column_that_a_check_reads_may_sort_another_query():
    body = (
        "rows = db.query(Order).filter(Order.user_id == me, Order.day > 1)\n    if rows.hidden: raise PermissionError"
    )
    shop = protect(ALCHEMY + "    day = mapped_column()", body)
    assert not rules(shop, "str(rows)", "str(rows.order_by(Order.day))")
