"""Usage: nesting.py DRIVER URL, against the tables of savepoint_test.go."""
import sys
from contextlib import contextmanager

driver, url = sys.argv[1:]


class Undo(Exception):
    """Leaves a block, and so rolls it back."""


@contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"got no {kind.__name__}")


def nest(begin, begin_nested, add_label, execute, integrity_error):
    """add_label inserts a heap row and returns its key, which the lake row then takes."""
    def write(label):
        execute(f"INSERT INTO loads VALUES ({add_label(label)}, '{label}')")

    def sees(*labels):
        for table in ("labels", "loads"):
            got = tuple(row[1] for row in execute(f"SELECT * FROM {table} ORDER BY 1"))
            assert got == labels, f"{table} has {got}, want {labels}"

    with begin():
        write("before")
        with begin_nested():
            write("outer")
            with raises(integrity_error), begin_nested():
                write("lost")
                execute("UPDATE loads SET label = 'lost' WHERE n = 1")
                sees_lost = [row[0] for row in execute("SELECT n FROM loads WHERE label = 'lost' ORDER BY n")]
                assert sees_lost == [1, 3], sees_lost
                write("before")
            sees("before", "outer")
            with begin_nested():
                write("inner")
                execute("UPDATE labels SET label = label || ', changed' WHERE id = 2")
                execute("UPDATE loads SET label = label || ', changed' WHERE n = 2")
        # What an inner block released goes with the block around it.
        with raises(Undo), begin_nested():
            with begin_nested():
                execute("DELETE FROM labels")
                execute("DELETE FROM loads")
                write("before")
            sees("before")
            raise Undo
        sees("before", "outer, changed", "inner")
        write("after")

    with raises(Undo), begin():
        with begin_nested():
            write("never")
        raise Undo


def with_psycopg():
    import psycopg
    with psycopg.connect(url) as conn:
        def add_label(label):
            return conn.execute("INSERT INTO labels (label) VALUES (%s) RETURNING id", (label,)).fetchone()[0]

        nest(conn.transaction, conn.transaction, add_label, conn.execute, psycopg.IntegrityError)


def with_sqlalchemy():
    import sqlalchemy as sa
    from sqlalchemy import orm

    class Label(orm.declarative_base()):
        __tablename__ = "labels"
        id = sa.Column(sa.Integer, primary_key=True)
        label = sa.Column(sa.Text)

    with orm.Session(sa.create_engine(url.replace("postgres:", "postgresql:", 1))) as session:
        def add_label(label):
            row = Label(label=label)
            session.add(row)
            session.flush()
            return row.id

        nest(session.begin, session.begin_nested, add_label, lambda sql: session.execute(sa.text(sql)), sa.exc.IntegrityError)


globals()["with_" + driver]()
