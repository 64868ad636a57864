//! Plans, order, stopping and the journal.
