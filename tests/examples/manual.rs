//! The manual's links.

use std::fs;
use std::path::{Path, PathBuf};

fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|ending| ending == "md")).collect()
}

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let anchor_of = |heading: &str| {
        let kept =
            heading.trim_start_matches('#').trim().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.to_lowercase().replace(' ', "-")
    };
    prose(page).lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor)
}

/// `packaging/check` names each package's folder of docs in `MANUAL`.
#[test]
fn every_link_leads_somewhere() {
    let root = std::env::var_os("MANUAL").map_or(repository(""), PathBuf::from);
    let examples = fs::read_dir(root.join("examples")).unwrap().map(|entry| entry.unwrap().path());
    let folders = ["", "docs", "docs/development"].map(|it| root.join(it)).into_iter().chain(examples);
    let (mut count, mut broken) = (0, Vec::new());
    for page in folders.filter(|it| it.is_dir()).flat_map(|folder| pages_in(&folder)) {
        let text = prose(&page);
        for link in
            text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).filter(|it| !it.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            count += 1;
            if !target.exists() || !anchor.is_empty() && !has_heading(&target, anchor) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(count > 100 && broken.is_empty(), "{broken:#?}");
}
