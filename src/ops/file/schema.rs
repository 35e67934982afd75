//! sealpost's tables as SQL, for programs that make them on their own.

use crate::store::migrate::FORMATS;

/// The statements that make sealpost's tables, views and triggers, in order. Each can be run again.
///
/// They are for a framework's migration or test database. [`Store::open`](crate::Store::open) needs none of this.
///
/// ```
/// let connection = sealpost::rusqlite::Connection::open_in_memory()?;
/// for statement in sealpost::ops::schema() {
///     connection.execute(&statement, [])?;
/// }
/// # Ok::<(), sealpost::Error>(())
/// ```
pub fn schema() -> Vec<String> {
    let lines = FORMATS.iter().copied().flatten().flat_map(|file| file.lines());
    let mut statements: Vec<String> = Vec::new();
    // Comments are left out, since their quotes and semicolons mislead the tools that split SQL.
    for line in lines.filter(|line| !line.is_empty() && !line.trim_start().starts_with("--")) {
        match statements.last_mut() {
            Some(statement) if !line.starts_with("CREATE ") => statement.extend(["\n", line]),
            _ => statements.push(line.to_owned()),
        }
    }
    statements
}
