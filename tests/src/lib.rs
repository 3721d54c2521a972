//! Official clients against real processes, and the operator on real Kubernetes.
