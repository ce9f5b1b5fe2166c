# Builds every package for a version's tag, installs and loads each .deb and RPM, and attaches
# the packages to a draft release.
name: release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Compare the tag with the version
        run: |
          version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
          echo "The tag is $GITHUB_REF_NAME, and the version is $version"
          [ "$GITHUB_REF_NAME" = "v$version" ]

  # A library runs only with a C library as new as the one that it was built with, so each kind of
  # package is built on the system that it is for.
  debian:
    needs: version
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        major: [15, 16, 17, 18, 19]
    runs-on: ${{ matrix.runner }}
    container: postgres:${{ matrix.major }}-bookworm
    steps:
      - run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates curl git "postgresql-server-dev-$PG_MAJOR"
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.96.0
      - run: scripts/package tarball deb ${{ matrix.major >= 18 && 'oci' || '' }}
      - run: |
          apt-get install -y ./dist/*.deb
          runuser -u postgres -- .github/load-extension "/usr/lib/postgresql/$PG_MAJOR/bin" "$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: debian-${{ matrix.major }}-${{ matrix.runner }}
          path: dist/

  rpm:
    needs: version
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        major: [15, 16, 17, 18, 19]
    runs-on: ${{ matrix.runner }}
    container: rockylinux/rockylinux:9
    env:
      MAJOR: ${{ matrix.major }}
      PG_CONFIG: /usr/pgsql-${{ matrix.major }}/bin/pg_config
    steps:
      - run: |
          dnf install -y "https://download.postgresql.org/pub/repos/yum/reporpms/EL-9-$(uname -m)/pgdg-redhat-repo-latest.noarch.rpm"
          dnf install -y --enablerepo=crb "postgresql$MAJOR-server" "postgresql$MAJOR-devel" \
            clang-devel findutils gcc git openssl-devel rpm-build util-linux
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.96.0
      - run: scripts/package rpm
      - run: |
          dnf install -y ./dist/*.rpm
          runuser -u postgres -- .github/load-extension "/usr/pgsql-$MAJOR/bin" "$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: rpm-${{ matrix.major }}-${{ matrix.runner }}
          path: dist/

  publish:
    needs: [debian, rpm]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: scripts/package source
      - run: gh release create "$GITHUB_REF_NAME" --draft --notes-file CHANGELOG.md dist/*
        env:
          GH_TOKEN: ${{ github.token }}
