//! What every server process shares: config files, logs, probes and stop signals.
