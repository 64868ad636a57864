//! Whether boot parameters took effect.
