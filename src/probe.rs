//! Marks for the harnesses in `tests/proofs`. Outside this crate's own tests they compile to nothing.

/// A place at which a test can kill the process.
macro_rules! kill_point {
    ($point:ident) => {
        #[cfg(test)]
        $crate::proofs::probes::reach($crate::proofs::probes::Point::$point);
    };
}

/// A mistake that a test can switch on, to show that its checker would notice.
macro_rules! planted_bug {
    ($bug:ident => $mistake:expr) => {
        #[cfg(test)]
        if $crate::proofs::probes::is_planted($crate::proofs::probes::Bug::$bug) {
            $mistake;
        }
    };
}

pub(crate) use {kill_point, planted_bug};
