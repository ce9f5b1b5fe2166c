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

#[test]
fn migrations_and_look_ups() {
    let app = Project::new();
    app.write("models.py", &recipe("python sqlalchemy models"));
    app.write("insert.py", INSERT);
    app.run("alembic init migrations");
    app.edit("alembic.ini", "driver://user:pass@localhost/dbname", "postgresql+psycopg://");
    let (env, filter) = ("migrations/env.py", "include_name=include_name");
    let models = "from models import Base\ntarget_metadata = Base.metadata\n";
    app.edit(
        env,
        "target_metadata = None",
        &(models.to_owned() + &recipe("python alembic filter")),
    );
    let options = format!("include_schemas=True, compare_server_default=True, {filter}");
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

    // What the page warns of.
    app.edit(env, filter, "include_name=None");
    app.says("alembic check", "removed table 'snowflake_id.nodes'");
    app.edit("models.py", "{int: BigInteger}", "{}");
    app.says("python insert.py", "integer out of range");
}
