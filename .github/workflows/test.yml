name: test

on: [push, pull_request]

jobs:
  linux:
    runs-on: ubuntu-24.04
    container: rust:1-bookworm
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup component add clippy rustfmt
      - run: .ci/run

  # The tests that need no Linux tool, and the packages.
  others:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: cargo test --locked --no-fail-fast --lib --test store --test inbox --test relay --test repair --test link
      - run: cargo build --locked --release --features nats
      - run: target/release/sealpost demo
      - name: Build and try the libraries
        run: |
          pip wheel --wheel-dir dist ./clients/python
          pip install dist/*.whl aiosqlite 'sqlalchemy[asyncio]'
          python -m unittest discover clients/python/tests --pattern test_asyncio.py
          cd clients/node
          npm ci && npx tsc --outDir types && npm pack --pack-destination ../../dist
          DRIVER=node:sqlite node --test test/emit.test.js
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: |
            dist
            target/release/sealpost
            target/release/sealpost.exe
