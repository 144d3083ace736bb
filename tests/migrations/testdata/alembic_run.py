"""Upgrades a database with Alembic. Arguments: its URL, an empty folder, and a file of SQL for each revision."""
import pathlib
import sys

from alembic import command
from alembic.config import Config

ENV = """
from alembic import context
from sqlalchemy import create_engine

with create_engine(context.config.attributes["url"]).connect() as connection:
    context.configure(connection=connection)
    with context.begin_transaction():
        context.run_migrations()
"""

REVISION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = {revision!r}, {previous!r}

def upgrade():
    table = "made_by_" + revision
    made = op.create_table(table, sa.Column("id", sa.Integer, primary_key=True), sa.Column("name", sa.String(10), nullable=False))
    op.bulk_insert(made, [{{"name": "a"}}])
    op.create_index(table + "_name", table, ["name"], unique=True)
    op.add_column(table, sa.Column("at", sa.DateTime, server_default=sa.func.now(), comment="when"))
    op.alter_column(table, "name", type_=sa.Text, new_column_name="title")
    op.execute({sql!r})
"""

url, folder, *files = sys.argv[1:]
folder = pathlib.Path(folder)
(folder / "versions").mkdir()
(folder / "env.py").write_text(ENV)
for number, file in enumerate(files, 1):
    text = REVISION.format(revision=str(number), previous=str(number - 1) if number > 1 else None, sql=pathlib.Path(file).read_text())
    (folder / "versions" / f"{number}.py").write_text(text)

config = Config(attributes={"url": url})
config.set_main_option("script_location", str(folder))
command.upgrade(config, "head")
