# Copy this to .github/workflows/lab.yml.
name: lab
on: [push, pull_request]
env:
  LAB_BACKEND: process
  LAB_HOME: ${{ github.workspace }}/.lab
jobs:
  part:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        part: [1, 2]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        with:
          path: .lab/servers
          key: lab-mongodb-8.0-${{ runner.arch }}
      - run: pip install -r requirements.txt tools/contention_lab-*.whl
      # The merge gives the verdict, and fails if a part is missing.
      - run: lab api --part ${{ matrix.part }}/2 || true
      - uses: actions/upload-artifact@v4
        with:
          name: lab-${{ matrix.part }}
          path: results
  merge:
    needs: part
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          pattern: lab-*
          path: parts
      - run: pip install tools/contention_lab-*.whl
      - run: lab merge parts --markdown "$GITHUB_STEP_SUMMARY" --sarif lab.sarif
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() }}
        with:
          sarif_file: lab.sarif
          category: lab
