//! Every way in and out, beside the last release. Here the limit is bare SQL, in the same language, on a plain file.

mod commands;
mod programs;
mod shop;

use self::commands::{costly_filters, many_filters, quick_commands, repairs, turned_down};
use self::programs::{backlog, beside_open_connection, emits, new_connections, to_handler, to_receipt};
use self::shop::Way::{Node, Php, Python, PythonSql, Rust};
use crate::figures::Goal;
use crate::process::Who::{self, Honker, Limit, Release, Sealpost};
use crate::race::Load;

const OURS: &[Who] = &[Sealpost, Release];
const WITH_BARE: &[Who] = &[Sealpost, Release, Limit];
const ALL: &[Who] = &[Sealpost, Release, Limit, Honker];
const LARGE: &str = "with 100 KB";
const CHECKOUT: &str = "a checkout meanwhile, p99 ms";
const IDLE: &str = "the idle consumer, % of a core";

pub const LOADS: &[Load] = &[
    Load {
        rows: &["emit from Rust, commits/s", LARGE],
        contestants: WITH_BARE,
        goals: &[],
        measure: |bench, who| emits(bench, who, Rust),
    },
    Load {
        rows: &["emit from Python, commits/s", LARGE],
        contestants: ALL,
        goals: &[],
        measure: |bench, who| emits(bench, who, Python),
    },
    Load {
        rows: &["emit in SQL from Python, commits/s", LARGE],
        contestants: WITH_BARE,
        goals: &[],
        measure: |bench, who| emits(bench, who, PythonSql),
    },
    Load {
        rows: &["emit from Node, commits/s", LARGE],
        contestants: WITH_BARE,
        goals: &[],
        measure: |bench, who| emits(bench, who, Node),
    },
    Load {
        rows: &["emit in SQL from PHP, commits/s", LARGE],
        contestants: WITH_BARE,
        goals: &[],
        measure: |bench, who| emits(bench, who, Php),
    },
    Load {
        rows: &["a new connection's first query in Python, ms", "its first order, ms"],
        contestants: WITH_BARE,
        goals: &[(0, Goal::AtMost(0.5, &[Release]))],
        measure: |bench, who| new_connections(bench, who, Python),
    },
    Load {
        rows: &["a new connection's first query in PHP, ms", "its first order, ms"],
        contestants: WITH_BARE,
        goals: &[(0, Goal::AtMost(0.5, &[Release]))],
        measure: |bench, who| new_connections(bench, who, Php),
    },
    Load {
        rows: &["Python's order to its receipt, 2 s apart, ms", "the idle sender, % of a core"],
        contestants: ALL,
        goals: &[(0, Goal::WithinSum(&[Honker, Limit])), (1, Goal::Under(0.2))],
        measure: to_receipt,
    },
    Load {
        rows: &["a webhook to a Rust handler in another process, ms", IDLE],
        contestants: OURS,
        goals: &[],
        measure: |bench, who| to_handler(bench, who, Rust),
    },
    Load {
        rows: &["a webhook to a Python handler, ms", IDLE],
        contestants: OURS,
        goals: &[(0, Goal::Under(5.0)), (1, Goal::Under(1.5))],
        measure: |bench, who| to_handler(bench, who, Python),
    },
    Load {
        rows: &["a webhook to a Node handler, ms", IDLE],
        contestants: OURS,
        goals: &[(0, Goal::Under(5.0)), (1, Goal::Under(1.5))],
        measure: |bench, who| to_handler(bench, who, Node),
    },
    Load {
        rows: &["consume a backlog in Rust, messages/s", CHECKOUT, LARGE],
        contestants: WITH_BARE,
        goals: &[],
        measure: |bench, who| backlog(bench, who, Rust, "shop"),
    },
    Load {
        rows: &["consume a backlog in Python, messages/s", CHECKOUT, LARGE],
        contestants: WITH_BARE,
        goals: &[(0, Goal::AtLeast(2.5, &[Release])), (1, Goal::Under(50.0))],
        measure: |bench, who| backlog(bench, who, Python, "shop"),
    },
    Load {
        rows: &["consume a backlog in Python, with `*` in the source", CHECKOUT, LARGE],
        contestants: OURS,
        goals: &[(0, Goal::AtLeast(2.5, &[Release])), (1, Goal::Under(50.0))],
        measure: |bench, who| backlog(bench, who, Python, "sh*"),
    },
    Load {
        rows: &["consume a backlog in Node, messages/s", CHECKOUT, LARGE],
        contestants: WITH_BARE,
        goals: &[(1, Goal::Under(50.0))],
        measure: |bench, who| backlog(bench, who, Node, "shop"),
    },
    Load {
        rows: &["consume a backlog in SQL from PHP, messages/s", CHECKOUT, LARGE],
        contestants: WITH_BARE,
        goals: &[],
        measure: |bench, who| backlog(bench, who, Php, "shop"),
    },
    Load {
        rows: &["drain/s of what Python emitted, its connection open", "with it closed"],
        contestants: OURS,
        goals: &[],
        measure: beside_open_connection,
    },
    Load {
        rows: &["an event that 299 of 300 filters turn down, bytes on disk", "lines of `explain`"],
        contestants: OURS,
        goals: &[(0, Goal::Under(3000.0))],
        measure: turned_down,
    },
    Load {
        rows: &["the slowest checkout while 1,000 filters read 12,000 lines, ms"],
        contestants: OURS,
        goals: &[(0, Goal::Under(50.0))],
        measure: costly_filters,
    },
    Load {
        rows: &["processor time for each of 1,000 filters, µs", "for each of 1,100"],
        contestants: OURS,
        goals: &[],
        measure: many_filters,
    },
    Load {
        rows: &["skip 100,000 deliveries, seconds of processor time", "retry them"],
        contestants: OURS,
        goals: &[(0, Goal::AtMost(0.25, &[Release])), (1, Goal::AtMost(0.25, &[Release]))],
        measure: repairs,
    },
    Load {
        rows: &["`sealpost emit` beside 100,000 events, ms", "`status`", "`explain`", "`events`", "`quarantine skip`"],
        contestants: OURS,
        goals: &[],
        measure: quick_commands,
    },
];
