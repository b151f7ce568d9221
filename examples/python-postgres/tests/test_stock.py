import os

import psycopg
import pytest

import stock


@pytest.fixture
def db():
    with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
        stock.create_table(connection)
        yield connection
        connection.rollback()


def test_an_unknown_item_has_none(db):
    assert stock.count(db, "tea") == 0


def test_deliveries_add_up(db):
    stock.add(db, "tea", 3)
    stock.add(db, "tea", 4)
    assert stock.count(db, "tea") == 7


def test_the_stock_cannot_go_below_zero(db):
    with pytest.raises(psycopg.errors.CheckViolation):
        stock.add(db, "tea", -1)
