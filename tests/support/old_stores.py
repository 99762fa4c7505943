from contextlib import contextmanager

from alembic import command, config
from sqlmodel import Session

from reharness_store.database import MIGRATIONS


@contextmanager
def at_format(app, version):
    """Empty the store, build it as an older version did, and yield a session for filling it. `App.open` upgrades it."""
    with app.store.engine.begin() as connection:
        if app.store.is_sqlite:
            tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name"
            for table in connection.exec_driver_sql(tables).scalars().all():
                connection.exec_driver_sql(f"DROP TABLE IF EXISTS {table}")
        else:
            connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(settings, version)
    with Session(app.store.engine) as session:
        yield session
        session.commit()
