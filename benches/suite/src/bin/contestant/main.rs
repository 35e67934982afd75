//! The contestants that link sealpost's SQLite: the library, and the bare programs that set the limits.

mod jobs;
mod library;
mod limit;
mod plain_inbox;

fn main() -> anyhow::Result<()> {
    let (variant, file, address) = kit::arguments()?;
    match variant.as_str() {
        "limit" => kit::compete::<limit::Limit>(),
        "client" | "bare" => jobs::obey(&file, variant == "bare"),
        "plain-inbox" => plain_inbox::serve(&file, &address),
        _ => kit::compete::<library::Library>(),
    }
}
