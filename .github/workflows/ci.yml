name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: Pi ${{ matrix.pi }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    outputs:
      pi: ${{ steps.pi.outputs.version }}
    strategy:
      fail-fast: false
      matrix:
        # A change is tested on the locked Pi and the oldest supported one. The schedule tests the newest release.
        pi: ${{ fromJSON(contains(fromJSON('["push", "pull_request"]'), github.event_name) && '["locked", "1.6.0"]' || '["latest"]') }}
        os: [ubuntu-24.04, macos-15]
        exclude:
          - { os: macos-15, pi: 1.6.0 }
          - { os: macos-15, pi: latest }
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          cache: npm
      - name: Keep the nodegit build
        uses: actions/cache@v4
        with:
          path: ~/.cache/pi-crews
          key: nodegit-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('package-lock.json') }}
          restore-keys: nodegit-${{ runner.os }}-${{ runner.arch }}-
      - name: Install system packages on macOS
        if: runner.os == 'macOS'
        run: brew install git-crypt git-lfs tmux
      - name: Install system packages on Linux
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y build-essential git-crypt git-lfs libkrb5-dev libssl-dev python3-venv tmux
      - name: Install another Pi
        id: pi
        if: matrix.pi != 'locked'
        env:
          VERSION: ${{ matrix.pi }}
        run: |
          VERSION=$(npm view "@earendil-works/pi-coding-agent@$VERSION" version)
          echo "version=$VERSION" >> "$GITHUB_OUTPUT"
          npm install --prefix "$RUNNER_TEMP/pi" --ignore-scripts "@earendil-works/pi-coding-agent@$VERSION"
          echo "PI_CREWS_TEST_PI=$RUNNER_TEMP/pi/node_modules/@earendil-works/pi-coding-agent" >> "$GITHUB_ENV"
      - run: .ci/run
      - name: Test the installs
        if: matrix.pi == 'latest'
        run: npm run test:installs

  # A job of its own, so that the right to write never meets the code of a new release.
  follow-pi:
    name: Report on Pi's newest release
    needs: test
    if: ${{ !cancelled() && github.event_name == 'schedule' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      issues: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: .ci/follow-pi "$RESULT" "$VERSION" "$RUN"
        env:
          GH_TOKEN: ${{ github.token }}
          RESULT: ${{ needs.test.result }}
          VERSION: ${{ needs.test.outputs.pi || 'latest' }}
          RUN: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
