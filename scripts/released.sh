# shellcheck shell=bash
# For the upgrade tests: the last release, built from this repository's history. Source env.sh first.

RELEASED_COMMIT=865315e

# Builds the release for the staged server into the folders lib and extension of $1.
build_released() {
    local source=$TMPDIR/released libpq
    git cat-file -e "$RELEASED_COMMIT^{commit}" 2>/dev/null ||
        die "the upgrade tests build commit $RELEASED_COMMIT, so they need a full clone"
    mkdir -p "$source/link" "$1/lib" "$1/extension"
    git archive "$RELEASED_COMMIT" | tar -x -m -C "$source"
    # That version links to libpq. The server's own serves, so that no package has to be installed.
    libpq=$(ldd "$("$PG_CONFIG" --pkglibdir)/libpqwalreceiver.so" | awk '/libpq\.so/ { print $3 }')
    ln -s "$libpq" "$source/link/libpq.so"
    # The release's library is about to take the place of this checkout's, which cargo would still
    # take for up to date. Cleaning first makes it build that again, even if this is interrupted.
    cargo clean --quiet --release --package snowflake_id
    # With this checkout's build folder and headers, the dependencies are not compiled again.
    CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target} C_INCLUDE_PATH=$PWD/.cargo/include \
        PQ_LIB_DIR=$source/link env -C "$source" \
        cargo pgrx package --pg-config "$STAGED" --out-dir "$source/tree" "${FEATURES[@]}" >&2
    cp "$source/tree$("$STAGED" --pkglibdir)/snowflake_id.so" "$1/lib"
    cp "$source/tree$("$STAGED" --sharedir)"/extension/* "$1/extension"
}

# Gives the tests that build, and a copy of the server in which they may swap the extension's files.
stage_released() {
    stage_server
    local root=${STAGED%"$PG_CONFIG"}-upgrade
    if [[ ! -e $root/complete ]]; then
        rm -rf "$root"
        copy_server "$root"
        build_released "$root/released"
        touch "$root/complete"
    fi
    SNOWFLAKE_UPGRADE_BINDIR=$root$(dirname "$PG_CONFIG")
    export SNOWFLAKE_UPGRADE_BINDIR SNOWFLAKE_RELEASED=$root/released
}
