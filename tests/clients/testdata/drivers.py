"""Usage: drivers.py DRIVER PORT PASSWORD, against the lake that clients_test.go starts."""
import asyncio
import sys
from datetime import date, datetime, timezone
from decimal import Decimal

driver, port, password = sys.argv[1:]
URL = f"postgresql://postgres:{password}@127.0.0.1:{port}/dredge"
AT = datetime(2025, 11, 28, 9, 22, 46, 500000, timezone.utc)
FIRST = (1, "é1", Decimal("1.25"), AT, date(2025, 11, 28), True, 0.5, [1, 2], b"\x00\xff")
COLUMNS = ["id", "name", "amount", "at", "day", "paid", "score", "tags", "raw"]
TABLES = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public' ORDER BY 1"
THIRD_SNAPSHOT = "SELECT snapshot_time FROM pga_snapshot WHERE snapshot_id = 3"


def same(got, want):
    assert got == want, f"got {got!r}, want {want!r}"


def typed(row):
    same((*row[:-1], bytes(row[-1])), FIRST)


def dbapi(conn):
    """What psycopg 2 and 3 have in common."""
    def one(sql, *args):
        with conn.cursor() as cursor:
            cursor.execute(sql, args or None)
            return cursor.fetchone()

    same(one(TABLES), ("events",))
    for _ in range(7):  # psycopg 3 prepares what it has run five times
        typed(one("SELECT * FROM events WHERE id = ANY(%s) AND at = %s AND amount = %s", [1, 7], AT, Decimal("1.25")))
    with conn.cursor("named") as cursor:
        cursor.itersize = 30
        cursor.execute("SELECT id FROM events WHERE id > %s ORDER BY id", (50,))
        same([row[0] for row in cursor], list(range(51, 201)))
    threshold = one(THIRD_SNAPSHOT)[0]
    for end in (conn.rollback, conn.commit):
        same(one("SELECT metastore.expire_snapshot(%s, table_name => %s)", threshold, "events"), (1,))
        same(one("SELECT status FROM metastore.delete_expired_files(dry_run => %s)", False), ("pending",))
        end()


def with_psycopg2():
    import psycopg2
    dbapi(psycopg2.connect(URL))


def with_psycopg():
    import psycopg
    conn = psycopg.connect(URL)
    with conn.transaction(), conn.transaction():
        typed(conn.cursor(binary=True).execute("SELECT * FROM events WHERE id = %b", (1,)).fetchone())
    dbapi(conn)


async def asyncpg_pool():
    import asyncpg
    async with asyncpg.create_pool(URL, min_size=1) as pool, pool.acquire() as conn:
        same([row[0] for row in await conn.fetch(TABLES)], ["events", "kinds", "paid"])
        typed(tuple(await conn.fetchrow("SELECT * FROM events WHERE id = ANY($1) AND at = $2 AND amount < $3", [1], AT, Decimal(2))))
        async with conn.transaction():
            same(len([row async for row in conn.cursor("SELECT id FROM events WHERE id > $1", 50, prefetch=40)]), 150)
        same(await conn.copy_records_to_table("kinds", records=[(2, "second")]), "COPY 1")
        same(await conn.fetchval("SELECT metastore.expire_snapshot($1, $2)", await conn.fetchval(THIRD_SNAPSHOT), "events"), 1)
        same((await conn.fetchrow("SELECT * FROM metastore.delete_expired_files(dry_run => $1)", False))["status"], "deleted")


def with_asyncpg():
    asyncio.run(asyncpg_pool())


def with_sqlalchemy():
    import sqlalchemy as sa
    engine = sa.create_engine(URL)
    inspector = sa.inspect(engine)
    same(sorted(inspector.get_table_names()), ["events", "kinds"])
    same(inspector.get_view_names(), ["paid"])
    same(inspector.get_pk_constraint("kinds")["constrained_columns"], ["id"])
    same([u["column_names"] for u in inspector.get_unique_constraints("kinds")], [["label"]])
    events = sa.Table("events", sa.MetaData(), autoload_with=engine)
    same([c.name for c in events.columns], COLUMNS)
    same((str(events.c.amount.type), events.c.name.type.length, events.c.id.nullable), ("NUMERIC(8, 2)", 20, False))
    with engine.begin() as conn:
        typed(tuple(conn.execute(events.select().where(events.c.id == 1)).one()))
        same(conn.execute(sa.select(sa.func.metastore.expire_snapshot("[2]", "events"))).scalar(), 1)
        same(conn.execute(sa.text("SELECT metastore.delete_expired_files(:t)"), {"t": "events"}).scalar(), 1)


def with_pyodbc():
    import pyodbc
    conn = pyodbc.connect(
        f"Driver={{PostgreSQL Unicode}};Server=127.0.0.1;Port={port};Database=dredge;Uid=postgres;Pwd={password};"
        "UseDeclareFetch=1;Fetch=30;BoolsAsChar=0;ByteaAsLongVarBinary=1")
    cursor = conn.cursor()
    same(sorted(row.table_name for row in cursor.tables(schema="public")), ["events", "kinds", "paid"])
    same([row.column_name for row in cursor.columns(table="events")], COLUMNS)
    same([row.column_name for row in cursor.primaryKeys("kinds")], ["id"])
    row = cursor.execute("SELECT * FROM events WHERE id = ? AND name = ?", 1, "é1").fetchone()
    same(tuple(row), (*FIRST[:3], AT.replace(tzinfo=None), *FIRST[4:7], "{1,2}", FIRST[8]))
    same(len(cursor.execute("SELECT id FROM events").fetchall()), 200)
    same(cursor.execute("SELECT metastore.expire_snapshot(?, ?)", "[2]", "events").fetchval(), 1)
    same(cursor.execute("SELECT metastore.delete_expired_files(?)", "events").fetchval(), 1)
    conn.commit()


globals()["with_" + driver]()
