# A tag such as v1.2.3 makes a draft release, with the wheels and the source package attached.
# Nothing goes to a package index. A run started by hand only builds.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # Each processor has its own runner, as a profile is recorded only where the wheel can run.
        include:
          - runner: ubuntu-24.04
            targets: source x86_64-unknown-linux-gnu x86_64-unknown-linux-musl
            native: manylinux
          - runner: ubuntu-24.04-arm
            targets: aarch64-unknown-linux-gnu aarch64-unknown-linux-musl
            native: manylinux
          - runner: macos-15
            targets: aarch64-apple-darwin x86_64-apple-darwin
            native: arm64
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install the load generator
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends nghttp2-client
      - run: make wheels TARGETS="${{ matrix.targets }}"
      - name: Serve a request from this runner's wheel
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          PATH=$RUNNER_TEMP/venv/bin:$PATH
          pip install dist/*-abi3-*${{ matrix.native }}*.whl django
          cd examples/django
          forebay mysite.wsgi --bind 127.0.0.1:8000 &
          curl --fail --retry 30 --retry-delay 1 --retry-connrefused --max-time 30 http://127.0.0.1:8000/
          kill $!
          wait $!
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  release:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Check that the tag is the package's version
        run: ls "dist/forebay-${GITHUB_REF_NAME#v}.tar.gz"
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "$GITHUB_REF_NAME" --notes "See CHANGELOG.md." dist/*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
