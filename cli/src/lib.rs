//! The gantry command.
