//! Many filters, repairs and the commands that a person types.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kit::quantile;

use super::shop::Shop;
use crate::bench::{Bench, wait_until};
use crate::process::Who;

/// A payload of about 500 bytes, in SQL.
const ORDER: &str = "json_object('n', n, 'begun', 0, 'note', printf('%.470c', 'x'))";

/// Endpoints that each have this filter, with their number in place of `#`.
fn with_filters(bench: &Bench, who: Who, count: u64, when: &str) -> Result<Shop> {
    let (url, secret) = (&bench.receiver.url, kit::SECRET);
    let section = |n: u64| {
        let when = when.replace('#', &n.to_string());
        format!("[endpoints.till-{n}]\nurl = {url:?}\nsecret = {secret:?}\nwhen = {when:?}\n")
    };
    Shop::new(bench, who, &(0..count).map(section).collect::<String>())
}

pub fn turned_down(bench: &Bench, who: Who) -> Result<Vec<f64>> {
    let (shop, events) = (with_filters(bench, who, 300, "data.n % 300 == #")?, bench.size(1200));
    let db = shop.connect()?;
    let bytes = || {
        db.query_row("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [], |row| {
            row.get::<_, f64>(0)
        })
    };
    let before = bytes()?;
    shop.fill(0..events, ORDER)?;
    let _serve = shop.serve()?;
    bench.receiver.wait_for(events)?;
    let sql = "SELECT count(*) FROM sealpost_outcomes WHERE state = 'filtered'";
    ensure!(db.query_row(sql, [], |row| row.get::<_, u64>(0))? == 299 * events, "some outcomes are missing");
    Ok(vec![(bytes()? - before) / events as f64, shop.run("explain order/7")?.lines().count() as f64])
}

pub fn costly_filters(bench: &Bench, who: Who) -> Result<Vec<f64>> {
    let shop = with_filters(bench, who, 1000, "'sku-#' in data.lines | map(attribute='sku')")?;
    let lines = "(WITH RECURSIVE line (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM line WHERE i < 12000)
                  SELECT json_object('lines', json_group_array(json_object('sku', 'other-' || i))) FROM line)";
    shop.fill(0..1, "json_object('lines', json_array())")?;
    let _serve = shop.serve()?;
    shop.wait_until_routed()?;
    shop.fill(1..2, lines)?;
    let file = shop.connect()?;
    let sql = "SELECT count(*) = 2000 FROM sealpost_outcomes WHERE state = 'filtered'";
    let judged = move || wait_until("all have turned it down", || Ok(file.query_row(sql, [], |row| row.get(0))?));
    Ok(vec![quantile(shop.beside_checkouts(judged)?.1, 1.0)?])
}

pub fn many_filters(bench: &Bench, who: Who) -> Result<Vec<f64>> {
    let cost = |filters| {
        let (shop, events) = (with_filters(bench, who, filters, "data.n == -1 - #")?, bench.size(100));
        shop.fill(0..1, ORDER)?;
        let serve = shop.serve()?;
        shop.wait_until_routed()?;
        let before = serve.cpu_seconds()?;
        shop.fill(0..events, ORDER)?;
        shop.wait_until_routed()?;
        anyhow::Ok((serve.cpu_seconds()? - before) * 1e6 / (events * filters) as f64)
    };
    Ok(vec![cost(1000)?, cost(1100)?])
}

/// A file in which the one endpoint has this many deliveries, and no relay runs.
fn with_backlog(bench: &Bench, who: Who, events: u64) -> Result<Shop> {
    let shop = Shop::new(bench, who, &bench.erp())?;
    shop.fill(0..events, ORDER)?;
    // Like any repair, this routes the log first.
    shop.run("quarantine skip --aggregate order/0 --pending --dry-run")?;
    Ok(shop)
}

pub fn repairs(bench: &Bench, who: Who) -> Result<Vec<f64>> {
    let shop = with_backlog(bench, who, 100_000)?;
    let cost = |words| {
        let before = children_cpu_seconds()?;
        let report: serde_json::Value = serde_json::from_str(&shop.run(words)?)?;
        ensure!(report["count"] == 100_000, "`{words}` changed {}", report["count"]);
        Ok(children_cpu_seconds()? - before)
    };
    Ok(vec![
        cost("quarantine skip --endpoint erp --pending --yes --json")?,
        cost("quarantine retry --endpoint erp --skipped --yes --json")?,
    ])
}

pub fn quick_commands(bench: &Bench, who: Who) -> Result<Vec<f64>> {
    let shop = with_backlog(bench, who, 100_000)?;
    let median = |words: &str| {
        let timed = |n: u64| {
            let (words, started) = (words.replace('#', &n.to_string()), Instant::now());
            // `status` fails, since no relay is running.
            let is_well = who.command(shop.file(), &words)?.output()?.status.success();
            ensure!(is_well || words == "status", "`{words}` failed");
            Ok(started.elapsed().as_secs_f64() * 1000.0)
        };
        quantile((1..=11).map(timed).collect::<Result<_>>()?, 0.5)
    };
    let skip = "quarantine skip --aggregate order/# --pending --yes";
    ["emit order.noted {}", "status", "explain order/#", "events", skip].into_iter().map(median).collect()
}

/// Of the processes that have ended. Linux counts it in hundredths of a second.
fn children_cpu_seconds() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/stat")?;
    let fields = status.rsplit_once(')').context("no fields")?.1.split_whitespace();
    Ok(fields.skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}
