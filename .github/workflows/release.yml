# Builds the wheel and the image for a tag, and attaches them to a draft of its release.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: x86_64 }
          - { runner: ubuntu-24.04-arm, arch: aarch64 }
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup update stable
      - run: pip install -r packaging/requirements.txt
      - run: packaging/wheel dist
      - run: pip install dist/*.whl
      - run: packaging/image "$(command -v lab)" "contention-lab:$GITHUB_REF_NAME"
      - run: docker run --rm "contention-lab:$GITHUB_REF_NAME" explain 251
      - run: docker save "contention-lab:$GITHUB_REF_NAME" | gzip >"dist/contention-lab-image-$ARCH.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.arch }}
          path: dist
  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --notes "See CHANGELOG.md." --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
