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
    name: Pi ${{ matrix.pi }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # A change is tested on the locked Pi and the oldest supported one. The schedule tests the newest release.
        pi: ${{ fromJSON(contains(fromJSON('["push", "pull_request"]'), github.event_name) && '["locked", "1.6.0"]' || '["latest"]') }}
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
      - name: Install system packages
        run: |
          sudo apt-get update
          sudo apt-get install -y build-essential git-crypt git-lfs libkrb5-dev libssl-dev python3-venv tmux
      - name: Install another Pi
        if: matrix.pi != 'locked'
        env:
          VERSION: ${{ matrix.pi }}
        run: |
          npm install --prefix "$RUNNER_TEMP/pi" --ignore-scripts "@earendil-works/pi-coding-agent@$VERSION"
          echo "PI_CREWS_TEST_PI=$RUNNER_TEMP/pi/node_modules/@earendil-works/pi-coding-agent" >> "$GITHUB_ENV"
      - run: .ci/run
      - name: Test the installs
        if: matrix.pi == 'latest'
        run: npm run test:installs
