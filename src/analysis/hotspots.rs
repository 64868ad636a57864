//! Where the extra time goes.
