use crate::binary::Folder;
use crate::files::{CURRENT, File};

#[test]
fn backup_doctor_and_status_leave_an_old_file_alone_and_init_migrates_it() {
    let (folder, file) = (Folder::empty(), File::format_1());
    let path = file.path.to_str().unwrap();
    folder.run(&["--db", path, "backup", "before.db"]).ok();
    assert!(folder.run(&["--db", path, "doctor"]).stdout.contains("is in format 1"));
    folder.run(&["--db", path, "status"]).fails(1, "sealpost init");
    assert_eq!(file.format(), 1);
    folder.run(&["--db", path, "init"]).ok();
    assert_eq!(file.format(), CURRENT);
}
