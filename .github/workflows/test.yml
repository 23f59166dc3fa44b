name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  suite:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    services:
      qdrant:
        image: qdrant/qdrant:v1.21.0
        ports: ["6333:6333"]
        env:
          QDRANT__TELEMETRY_DISABLED: "true"
          QDRANT__SERVICE__API_KEY: qdrant-key-for-tests
          QDRANT__STORAGE__COLLECTION__STRICT_MODE__ENABLED: "true"
          QDRANT__STORAGE__COLLECTION__STRICT_MODE__UNINDEXED_FILTERING_RETRIEVE: "false"
          QDRANT__STORAGE__COLLECTION__STRICT_MODE__UNINDEXED_FILTERING_UPDATE: "false"
    env:
      PODOBA_QDRANT_URL: http://127.0.0.1:6333
      PODOBA_QDRANT_API_KEY: qdrant-key-for-tests
      PODOBA_TEST_QDRANT_BINARY: /tmp/qdrant
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - uses: mamba-org/setup-micromamba@v3
      - name: Copy Qdrant's executable out of its image, for the three-node tests
        run: |
          sudo apt-get update && sudo apt-get install --yes libunwind8
          docker cp "${{ job.services.qdrant.id }}:/qdrant/qdrant" "$PODOBA_TEST_QDRANT_BINARY"
      # As root, since the full-disk test mounts a small file system.
      # The tests start their own Redis and PostgreSQL, which this installs if they are missing.
      - run: sudo --preserve-env env "PATH=$PATH" bash .ci/run

  embedded:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      OMP_NUM_THREADS: "1"
      OPENBLAS_NUM_THREADS: "1"
      PYTHONUTF8: "1"
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: python -m pip install --constraint constraints.txt --editable ".[dev]"
      # mypy reports each use of a function or a constant that this platform lacks.
      - run: python -m mypy
      - run: python -m pytest --embedded -n 3 --dist loadfile

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: bash deploy/make-env.sh
      - run: docker compose build gateway && docker compose up --wait
      - run: make .venv/.dev
      - name: Run the end-to-end tests of images and search against the stack
        run: |
          PODOBA_API_KEY=$(sed -n 's/^PODOBA_API_KEYS=//p' .env) \
          PODOBA_URL=http://127.0.0.1:8420 \
          .venv/bin/pytest tests/e2e/test_images.py tests/e2e/test_search.py -k cluster
      - if: failure()
        run: docker compose logs
