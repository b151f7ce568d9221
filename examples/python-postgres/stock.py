"""A stock that the database keeps from going below zero."""

from psycopg import Connection


def create_table(db: Connection) -> None:
    db.execute("create table stock (item text unique, count int check (count >= 0))")


def add(db: Connection, item: str, count: int) -> None:
    db.execute("insert into stock values (%s, 0) on conflict do nothing", [item])
    db.execute("update stock set count = count + %s where item = %s", [count, item])


def count(db: Connection, item: str) -> int:
    row = db.execute("select count from stock where item = %s", [item]).fetchone()
    return int(row[0]) if row else 0
