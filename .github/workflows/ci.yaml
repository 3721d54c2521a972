name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The local Kubernetes needs Debian, root, namespaces, loop devices, and a /tmp that is not itself an overlay.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init
      volumes: [/dev:/dev, /tmp]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup component add clippy rustfmt
      - run: .ci/run
