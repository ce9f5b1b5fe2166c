# shellcheck shell=bash
# The earlier releases, built from this repository's history. Source env.sh first.

declare -A RELEASE_COMMITS=([0.1.0]=865315e [0.2.0]=5be52a5 [0.3.0]=35bbfc9)
# The version of pgrx that they were built with.
RELEASED_PGRX=0.18.1

# Builds the release $1 for the staged server, into the folders lib and extension of $2.
build_release() {
    local commit=${RELEASE_COMMITS[$1]} source=$TMPDIR/release-$1 libpq
    git cat-file -e "$commit^{commit}" 2>/dev/null ||
        die "the upgrade tests build commit $commit, so they need a full clone"
    install_cargo_pgrx "$RELEASED_PGRX"
    mkdir -p "$source/link" "$2/lib" "$2/extension"
    git archive "$commit" | tar -x -m -C "$source"
    # Version 0.1.0 links to libpq. The server's own serves, so that no package has to be installed.
    libpq=$(ldd "$("$PG_CONFIG" --pkglibdir)/libpqwalreceiver.so" | awk '/libpq\.so/ { print $3 }')
    ln -s "$libpq" "$source/link/libpq.so"
    # The releases share a build folder, so their dependencies are compiled once.
    CARGO_TARGET_DIR=$PWD/target/released C_INCLUDE_PATH=$PWD/.cargo/include PQ_LIB_DIR=$source/link \
        PATH=$WORK/cargo-pgrx-$RELEASED_PGRX/bin:$PATH env -C "$source" \
        cargo pgrx package --debug --pg-config "$STAGED" --out-dir "$source/tree" "${FEATURES[@]}" >&2
    cp "$source/tree$("$STAGED" --pkglibdir)/snowflake_id.so" "$2/lib"
    cp "$source/tree$("$STAGED" --sharedir)"/extension/* "$2/extension"
}

# Gives the tests a build of each release, and a copy of the server in which they may swap the
# extension's files.
stage_releases() {
    stage_server
    local release root=${STAGED%"$PG_CONFIG"}-upgrade
    if [[ ! -e $root/complete ]]; then
        rm -rf "$root"
        copy_server "$root"
        touch "$root/complete"
    fi
    for release in "${!RELEASE_COMMITS[@]}"; do
        [[ -e $root/released/$release/extension/snowflake_id.control ]] ||
            build_release "$release" "$root/released/$release"
    done
    SNOWFLAKE_UPGRADE_BINDIR=$root$(dirname "$PG_CONFIG")
    export SNOWFLAKE_UPGRADE_BINDIR SNOWFLAKE_RELEASED=$root/released
}
