//! The recipes of `docs/frameworks.md`, with the real tools.

use std::fs;

use crate::binary::{Folder, Ran, Running};
use crate::tools::{installed, node_in, python, recipe, repository};

const EVENTS: &str = "SELECT count(*) FROM sealpost_outbox";
const PLACED: &str = "SELECT aggregate_id FROM sealpost_outbox WHERE type = 'order.placed'";

fn run(folder: &Folder, program: &str, args: &[&str]) -> Ran {
    Running::start(folder.program(installed(program)).args(args)).wait()
}

/// A shop with a captured table, after Alembic has added a column to it. `edit` changes Alembic's own `env.py`.
fn after_alembic(edit: impl Fn(String) -> String) -> Folder {
    const MODELS: &str = "import sqlalchemy as sa
target_metadata = sa.MetaData()
sa.Table('orders', target_metadata, sa.Column('id', sa.Integer, primary_key=True), sa.Column('note', sa.Text))";
    let folder = Folder::with("");
    folder.connect().execute_batch("CREATE TABLE orders (id INTEGER NOT NULL PRIMARY KEY)").unwrap();
    folder.run(&["capture", "add", "orders", "--columns", "id"]).ok();
    let alembic = |args: &[&str]| run(&folder, "python/bin/python", &[&["-m", "alembic"], args].concat()).ok();
    let read = |name| fs::read_to_string(folder.path(name)).unwrap();
    alembic(&["init", "migrations"]);
    folder
        .write("alembic.ini", read("alembic.ini").replace("driver://user:pass@localhost/dbname", "sqlite:///shop.db"));
    folder.write("migrations/env.py", edit(read("migrations/env.py")).replace("target_metadata = None", MODELS));
    alembic(&["revision", "--autogenerate"]);
    alembic(&["upgrade", "head"]);
    folder
}

#[test]
fn alembic_leaves_the_tables_alone_with_the_recipe() {
    let folder = after_alembic(|env| {
        recipe("docs/frameworks.md", "## Alembic")
            + &env.replace(".configure(", ".configure(include_name=include_name,")
    });
    folder.connect().execute("INSERT INTO orders (note) VALUES ('a gift')", []).unwrap();
    assert_eq!(folder.query::<i64>(EVENTS), 1);
    folder.run(&["doctor"]).ok();

    let mut shop = folder.program(installed("python/bin/python"));
    shop.env("PYTHONPATH", repository("clients/python"));
    Running::start(shop.args(["-c", &recipe("docs/frameworks.md", "## SQLAlchemy")])).wait().ok();
    assert_eq!(folder.query::<String>(PLACED), "2");
}

#[test]
fn sqlalchemys_asyncio_recipe_commits_the_event() {
    let folder = Folder::with("");
    folder.connect().execute_batch("CREATE TABLE orders (id INTEGER PRIMARY KEY)").unwrap();
    let mut shop = folder.program(installed("python/bin/python"));
    shop.env("PYTHONPATH", repository("clients/python"));
    let program = recipe("docs/frameworks.md", "### With asyncio") + "import asyncio; asyncio.run(checkout())";
    Running::start(shop.args(["-c", &program])).wait().ok();
    assert_eq!(folder.query::<String>(PLACED), "1");
}

#[test]
fn without_it_alembic_drops_them_and_doctor_gives_a_way_out_that_works() {
    let folder = after_alembic(|env| env);
    let order = || folder.connect().execute("INSERT INTO orders DEFAULT VALUES", []);
    assert!(order().is_err());
    let doctor = folder.run(&["doctor"]);
    assert!(
        doctor.code == Some(1) && doctor.stdout.contains("Alembic") && doctor.stdout.contains("uninstall"),
        "{doctor:#?}"
    );
    for command in ["init", "serve"] {
        folder.run(&[command]).fails(1, "has lost sealpost_");
    }
    folder.run(&["uninstall", "--yes"]).ok();
    order().unwrap();
    folder.run(&["init"]).ok();
    folder.run(&["doctor"]).ok();
}

#[test]
#[cfg(unix)]
fn drizzles_migrations_work_and_its_push_does_no_harm() {
    let folder = Folder::with("");
    folder.run(&["emit", "order.created", "{}"]).ok();
    std::os::unix::fs::symlink(installed("node/node_modules"), folder.path("node_modules")).unwrap();
    folder.write(
        "drizzle.config.js",
        "export default { dialect: 'sqlite', schema: './schema.js', dbCredentials: { url: 'file:shop.db' } };",
    );
    folder.write(
        "schema.js",
        "import { integer, sqliteTable } from 'drizzle-orm/sqlite-core';
         export const orders = sqliteTable('orders', { id: integer().primaryKey() });",
    );
    let drizzle = |args: &[&str]| run(&folder, "node/node_modules/.bin/drizzle-kit", args);
    for line in recipe("docs/frameworks.md", "## Drizzle").lines() {
        drizzle(&[line.strip_prefix("drizzle-kit ").unwrap()]).ok();
    }
    assert_eq!(folder.query::<i64>("SELECT count(*) FROM orders"), 0);

    let push = drizzle(&["push", "--force"]);
    assert!((push.stdout + &push.stderr).contains("Could not process view"));
    folder.run(&["doctor"]).ok();
    assert_eq!(folder.query::<i64>(EVENTS), 1);

    fs::remove_file(folder.path("node_modules")).unwrap();
    folder.write("package.json", r#"{"type":"module"}"#);
    folder.write("shop.js", recipe("docs/frameworks.md", "### Emitting with Drizzle"));
    Running::start(&mut node_in(&folder.path(""), "shop.js")).wait().ok();
    assert_eq!(folder.query::<String>(PLACED), "1");
}

#[test]
fn djangos_test_cases_pass_with_the_flush_and_fail_without_it() {
    let folder = Folder::empty();
    let manage = |args: &[&str]| {
        Running::start(python("examples/django/manage.py").args(args).current_dir(folder.path(""))).wait()
    };
    let with = manage(&["test", "shop"]);
    assert!(with.code == Some(0) && with.stderr.contains("Ran 3 tests"), "{with:#?}");

    let no_flush = "import shop.tests, django.core.management as m; shop.tests.flush_sealpost = int; m.call_command('test', 'shop')";
    let without = manage(&["shell", "-c", no_flush]);
    assert!(without.stderr.contains("3 != 2"), "{without:#?}");
}

#[test]
fn kyselys_recipe_commits_the_event_and_a_refusal_saves_no_order() {
    let folder = Folder::with("");
    folder.connect().execute_batch("CREATE TABLE orders (id INTEGER PRIMARY KEY)").unwrap();
    let recipe = recipe("docs/frameworks.md", "## Kysely");
    let run = |program: &str| {
        folder.write("shop.mjs", program);
        Running::start(&mut node_in(&folder.path(""), "shop.mjs")).wait()
    };
    run(&recipe).ok();
    assert_eq!(folder.query::<String>(PLACED), "1");
    assert_eq!(run(&recipe.replace("order.placed", "")).code, Some(1));
    assert_eq!(folder.query::<i64>("SELECT count(*) FROM orders"), 1);
}
