name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check the tag and the fixtures
        run: |
          version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
          [[ $GITHUB_REF_NAME == "v$version" ]] || { echo "Cargo.toml has the version $version"; exit 1; }
          [[ -d tests/releases/$version ]] || { echo "Run make test-dist RECORD=1, and commit"; exit 1; }
          echo "VERSION=$version" >>"$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: make dist
      - name: Build the image from the packaged programs
        run: |
          tar -C "$RUNNER_TEMP" --strip-components 1 -xf target/dist/gantry-*-linux-*.tar.gz
          docker build --build-context "binaries=$RUNNER_TEMP/bin" --tag "$IMAGE:$VERSION" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$IMAGE:$VERSION" gantry-operator --version
      - name: Publish the image, the chart and the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$IMAGE:$VERSION"
          helm push "target/dist/gantry-$VERSION.tgz" "oci://${IMAGE%/*}/charts"
          gh release create "$GITHUB_REF_NAME" target/dist/* --verify-tag --generate-notes
