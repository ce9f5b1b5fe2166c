//! SQLAlchemy's models, through Alembic's own template and commands.

use crate::project::{Project, numbers};
use crate::recipe;

const INSERT: &str = r#"
from sqlalchemy import create_engine
from sqlalchemy.orm import Session
from models import Order

with Session(create_engine("postgresql+psycopg://")) as session:
    orders = [Order(item=item) for item in "abcd"]
    session.add_all(orders)
    session.flush()
    ids = [order.id for order in orders]
    session.commit()
    session.expunge_all()
    print([session.get(Order, id).id for id in ids])
"#;

/// A partitioned table, and one that references it.
const PARTITIONED: &str = r#"
from sqlalchemy import ForeignKey

class Event(Base):
    __tablename__ = "events"
    __table_args__ = {"postgresql_partition_by": "RANGE (id)"}
    id: Mapped[int] = mapped_column(
        primary_key=True, autoincrement=False, server_default=text("snowflake_id()")
    )

class Alert(Base):
    __tablename__ = "alerts"
    event_id: Mapped[int] = mapped_column(ForeignKey("events.id"), primary_key=True)
"#;

#[test]
fn migrations_and_look_ups() {
    let app = Project::new();
    app.write("models.py", &recipe("python sqlalchemy models"));
    app.write("insert.py", INSERT);
    app.run("alembic init migrations");
    app.edit("alembic.ini", "driver://user:pass@localhost/dbname", "postgresql+psycopg://");
    let env = "migrations/env.py";
    let filters = ["include_name=include_name", "include_object=include_object"];
    let models = "from models import Base\ntarget_metadata = Base.metadata\n";
    app.edit(
        env,
        "target_metadata = None",
        &(models.to_owned() + &recipe("python alembic filter")),
    );
    let options =
        format!("include_schemas=True, compare_server_default=True, {}", filters.join(", "));
    app.edit(env, "connection=connection", &format!("connection=connection, {options}"));

    app.run("alembic revision --autogenerate --rev-id first -m orders");
    let extension = "op.execute('CREATE EXTENSION IF NOT EXISTS snowflake_id'); op.create_table(";
    app.edit("migrations/versions/first_orders.py", "op.create_table(", extension);
    app.server.connect().run("CREATE DATABASE shop_test");
    for database in ["shop_test", "shop"] {
        harness::output(app.command("alembic upgrade head").env("PGDATABASE", database));
    }
    app.says("alembic check", "No new upgrade operations detected");
    let ids = numbers(&app.run("python insert.py"));
    assert_eq!(ids.len(), 4);
    app.assert_stored("orders", &ids);

    app.write("models.py", &(app.read("models.py") + PARTITIONED));
    app.run("alembic revision --autogenerate -m events");
    app.run("alembic upgrade head");
    app.db().run("SELECT snowflake_partition('events', '1 day', ahead => '1 day')");
    app.says("alembic check", "No new upgrade operations detected");

    // What the page warns of.
    app.edit(env, filters[1], "include_object=None");
    app.says("alembic check", "removed foreign key");
    app.edit(env, filters[0], "include_name=None");
    app.says("alembic check", "removed table 'snowflake_id.nodes'");
    app.says("alembic check", "removed table 'events_");
    app.edit("models.py", "{int: BigInteger}", "{}");
    app.says("python insert.py", "integer out of range");
}
