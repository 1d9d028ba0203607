name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # The checks compare with the released commit.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile=minimal --component=clippy,rustfmt --target=x86_64-pc-windows-gnu
      - name: Run every check
        run: |
          # Docker's build of containerd conflicts with the distribution's.
          sudo apt-get remove -y containerd.io
          # The checks run as root, who does not own the checkout.
          sudo git config --system --add safe.directory '*'
          sudo env PATH="$PATH" RUSTUP_TOOLCHAIN=1.95 RUSTUP_HOME="$HOME/.rustup" .ci/run
      - name: Hand over to and from the released program
        run: sudo env PATH="$PATH" RUSTUP_TOOLCHAIN=1.95 RUSTUP_HOME="$HOME/.rustup" .ci/released
