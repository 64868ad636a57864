//! Plain numbers in, plain numbers out.

pub mod summary;
