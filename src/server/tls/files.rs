//! A certificate from files that another program renews.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use super::certificate::{Certificate, Current};
use crate::transport::tls;
use crate::{Result, bounded, limits};

pub(super) fn read(certificate: &Path, key: &Path) -> Result<Certificate> {
    Certificate::new(tls::read_pair(certificate, key)?)
}

pub(super) struct Files {
    paths: [PathBuf; 2],
    /// A hash of what the files held when they were last found to work.
    loaded: Option<u64>,
}

impl Files {
    pub(super) fn new(certificate: PathBuf, key: PathBuf) -> Self {
        Self { paths: [certificate, key], loaded: None }
    }

    /// Goes by the content, since a swapped link or a copy that keeps its date changes no time.
    pub(super) fn refresh(&mut self, current: &Current) -> Result<()> {
        let mut hasher = DefaultHasher::new();
        self.paths.iter().for_each(|path| bounded::read(path, limits::SECRET_FILE_BYTES).ok().hash(&mut hasher));
        let content = Some(hasher.finish());
        if self.loaded != content {
            current.set(read(&self.paths[0], &self.paths[1])?);
            self.loaded = content;
        }
        Ok(())
    }
}
