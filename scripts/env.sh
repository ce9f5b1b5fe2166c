# shellcheck shell=bash
# Shared by the other scripts: which PostgreSQL to use, the tools to build for it, and private
# copies of it to test in.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

PGRX_VERSION=$(sed -n 's/^pgrx = .*"=\([0-9.]*\)".*/\1/p' Cargo.toml)
RUST_VERSION=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)

# Outside the checkout, because root runs servers as nobody, who may not be able to read it.
WORK=${SNOWFLAKE_WORK:-/var/tmp/snowflake_id-$(id -u)}
umask 022
mkdir -p "$WORK"
PATH=$WORK/rust-$RUST_VERSION/bin:$WORK/cargo-pgrx-$PGRX_VERSION/bin:$PATH

die() {
    echo "error: $*" >&2
    exit 1
}

[[ -O $WORK && ! -L $WORK ]] || die "$WORK belongs to another user; set SNOWFLAKE_WORK"

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        command -v sudo >/dev/null || die "this step needs root, and there is no sudo; ask root to do it"
        sudo "$@"
    fi
}

# Prints the installed packages of PostgreSQL that installing the given ones would change. Debian
# upgrades a server together with its client and libpq, and restarts it.
server_packages_changed_by() {
    local plan
    plan=$(apt-get install --simulate --no-install-recommends "$@") || die "apt-get can't install $*"
    # An upgrade has the old version in square brackets, and a new package has none.
    sed -nE 's/^(Inst|Remv) (postgresql[^ ]*|libpq5[^ ]*) \[.*/\2/p' <<<"$plan"
}

# Installs those of the given Debian packages that are missing, unless that would disturb a server.
apt_install() {
    local package changed missing=()
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "This needs your system's equivalent of: ${missing[*]}" >&2
        return
    fi
    echo "Installing with apt-get: ${missing[*]}" >&2
    as_root apt-get update -qq >&2
    changed=$(server_packages_changed_by "${missing[@]}")
    [[ -z $changed ]] || die "installing ${missing[*]} would change ${changed//$'\n'/, }, and could" \
        "restart your server. Nothing was installed. Install that yourself, at a time that suits you"
    # Where needrestart is installed, it restarts every service that uses an upgraded library.
    as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# Prints $PG_CONFIG, or else the newest supported server that is installed, if there is one.
find_pg_config() {
    local candidate
    if [[ -n ${PG_CONFIG:-} ]]; then
        command -v "$PG_CONFIG" || die "PG_CONFIG=$PG_CONFIG is not a program"
        return
    fi
    for candidate in pg_config /usr/lib/postgresql/{19,18,17,16,15}/bin/pg_config; do
        if [[ $("$candidate" --version 2>/dev/null) =~ \ 1[5-9] &&
            -x $("$candidate" --bindir)/postgres ]]; then
            command -v "$candidate"
            return
        fi
    done
}

major_of() {
    "$1" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/'
}

# Sets PG_CONFIG, MAJOR, FEATURES and pgrx's environment for the chosen server.
select_server() {
    PG_CONFIG=$(find_pg_config)
    [[ -n $PG_CONFIG ]] || die "found no PostgreSQL 15 to 19; install one, or set PG_CONFIG"
    # Debian's /usr/bin/pg_config is a script that stands for the real one.
    PG_CONFIG=$("$PG_CONFIG" --bindir)/pg_config
    MAJOR=$(major_of "$PG_CONFIG")
    ((MAJOR >= 15 && MAJOR <= 19)) || die "PostgreSQL $MAJOR is not supported; use 15 to 19"
    # shellcheck disable=SC2034
    FEATURES=(--no-default-features --features "pg$MAJOR")
    export PGRX_HOME=$WORK/pgrx PGRX_PG_CONFIG_PATH=$PG_CONFIG
    # Without this file, cargo would make pgrx's bindings again at every build.
    mkdir -p "$PGRX_HOME"
    [[ -e $PGRX_HOME/config.toml ]] || echo '[configs]' >"$PGRX_HOME/config.toml"
}

# Copies the chosen server under $1. PostgreSQL finds its folders relative to its programs, so the
# copy keeps their full paths. Conda's builds don't, and have to be cloned.
copy_server() {
    local dir option prefix=${PG_CONFIG%/bin/pg_config} conda
    if [[ -d $prefix/conda-meta ]]; then
        conda=$(command -v micromamba || command -v conda) || die "cloning $prefix needs conda"
        "$conda" create --quiet --yes --prefix "$1$prefix" --clone "$prefix" >&2
        return
    fi
    for option in --bindir --pkglibdir --sharedir --includedir --includedir-server; do
        dir=$("$PG_CONFIG" "$option")
        [[ -d $dir ]] || continue
        mkdir -p "$1$dir"
        cp -RP --remove-destination "$dir/." "$1$dir"
    done
    find "$1" -name 'snowflake_id*' ! -type d -delete
    chmod -R a+rX "$1"
}

# Prints a name for the chosen server that changes when it is upgraded.
server_key() {
    echo "pg$MAJOR-$({ "$PG_CONFIG" --version && echo "$PG_CONFIG"; } | cksum | cut -d' ' -f1)"
}

# Sets STAGED to the pg_config of a private copy of the chosen server, in which the extension can
# be installed without touching the original.
stage_server() {
    local root
    root=$WORK/$(server_key)
    STAGED=$root$PG_CONFIG
    if [[ ! -e $root/complete ]]; then
        rm -rf "$root"
        copy_server "$root"
        touch "$root/complete"
    fi
    # Installing must not reach the original, as it would if the copy still pointed there.
    [[ $("$STAGED" --sharedir) == "$root"/* && $("$STAGED" --pkglibdir) == "$root"/* ]] ||
        die "the PostgreSQL of $PG_CONFIG does not run from a copy"
    local include
    include=$("$STAGED" --includedir-server)
    if [[ -n ${HEADERS:-} && ! -e $include/postgres.h ]]; then
        mkdir -p "$include"
        cp -R "$HEADERS/." "$include"
    fi
    export PGRX_PG_CONFIG_PATH=$STAGED
}

# Downloads a version of a package into the current folder. The archive drops old versions, so this
# falls back on the newest: the minor releases of PostgreSQL keep one interface for libraries.
download_package() {
    apt-get download -qq "$1=$2" 2>/dev/null && return
    as_root apt-get update -qq >&2
    apt-get download -qq "$1=$2" 2>/dev/null || apt-get download -qq "$1" >&2
}

# Unpacks Debian's headers for the chosen server into $WORK, and sets HEADERS to their folder.
# Installing their package instead would upgrade the server to the package's version, and restart it.
unpack_headers() {
    local package=postgresql-server-dev-$MAJOR root version
    root=$WORK/headers-$(server_key)
    if [[ ! -e $root/complete ]]; then
        echo "Unpacking $package into $root" >&2
        rm -rf "$root"
        mkdir "$root"
        version=$(dpkg-query -W -f '${Version}' "postgresql-$MAJOR")
        (cd "$root" && download_package "$package" "$version")
        dpkg-deb --extract "$root"/*.deb "$root"
        touch "$root/complete"
    fi
    HEADERS=$root$("$PG_CONFIG" --includedir-server)
}

# Puts the programs of the given Debian packages on the path. It unpacks them into $WORK, since
# installing them would also start their services.
unpack_programs() {
    local package root
    for package; do
        root=$WORK/$package
        if [[ ! -e $root/complete ]]; then
            if ! command -v apt-get >/dev/null; then
                echo "This needs your system's equivalent of: $package" >&2
                continue
            fi
            echo "Unpacking $package into $root" >&2
            rm -rf "$root"
            mkdir "$root"
            as_root apt-get update -qq >&2
            (cd "$root" && apt-get download -qq "$package" >&2)
            dpkg-deb --extract "$root"/*.deb "$root"
            touch "$root/complete"
        fi
        PATH=$root/usr/bin:$PATH
    done
}

has_recent_rust() {
    [[ $(rustc --version 2>/dev/null) =~ \ 1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= ${RUST_VERSION#1.}))
}

# Gets a Rust that is recent enough, and leaves the machine's default one as it is.
install_rust() {
    local conda
    has_recent_rust && return
    if conda=$(command -v micromamba || command -v conda); then
        echo "Installing Rust $RUST_VERSION from conda-forge into $WORK" >&2
        "$conda" create --quiet --yes --prefix "$WORK/rust-$RUST_VERSION" -c conda-forge "rust=$RUST_VERSION" >&2
        hash -r
    elif command -v rustup >/dev/null; then
        rustup toolchain install --no-self-update "$RUST_VERSION" >&2
        export RUSTUP_TOOLCHAIN=$RUST_VERSION
    fi
    has_recent_rust || die "install Rust $RUST_VERSION or later; see https://rustup.rs"
}

# Installs a version of cargo-pgrx into $WORK, unless it is there.
install_cargo_pgrx() {
    [[ -x $WORK/cargo-pgrx-$1/bin/cargo-pgrx ]] && return
    echo "Installing cargo-pgrx $1 into $WORK, which takes a few minutes" >&2
    # Unoptimised, it builds in two thirds of the time.
    CARGO_PROFILE_DEV_DEBUG=false cargo install --quiet --locked --debug --root "$WORK/cargo-pgrx-$1" "cargo-pgrx@$1"
}

# Gets what building needs: Rust, a server, its headers, a C compiler, libclang and cargo-pgrx.
install_build_tools() {
    install_rust
    local found newest
    if command -v apt-get >/dev/null; then
        found=$(find_pg_config)
        if [[ -z $found ]]; then
            echo "Installing with apt-get: the newest PostgreSQL from 15 to 19" >&2
            as_root apt-get update -qq >&2
            newest=$(apt-cache search --names-only '^postgresql-1[5-9]$' | cut -d' ' -f1 | sort | tail -n1)
            [[ -n $newest ]] || die "apt has no PostgreSQL 15 to 19; install one and set PG_CONFIG"
            apt_install "$newest"
        fi
        select_server
        apt_install build-essential clang libclang-dev libssl-dev pkg-config
        if [[ $PG_CONFIG == /usr/lib/postgresql/* ]]; then
            [[ -e $("$PG_CONFIG" --includedir-server)/postgres.h ]] || unpack_headers
        fi
    else
        echo "Building needs PostgreSQL 15 to 19 with its server headers, OpenSSL's headers," \
            "pkg-config, a C compiler and libclang. Install any that are missing." >&2
        select_server
    fi
    [[ $(cargo pgrx --version 2>/dev/null) == "cargo-pgrx $PGRX_VERSION" ]] || install_cargo_pgrx "$PGRX_VERSION"
}

# Gives the servers of this run a folder, which goes when the script ends.
make_scratch() {
    TMPDIR=$(mktemp -d "$WORK/run.XXXX")
    export TMPDIR
    chmod 1777 "$TMPDIR"
    trap 'rm -rf "$TMPDIR"' EXIT
}

# Builds the extension into the folders lib and extension of $1. pgrx looks for headers only in a
# server's own folder, so unpacked headers need the private copy of the server.
build_tree() {
    [[ -z ${HEADERS:-} ]] || stage_server
    local server=$PGRX_PG_CONFIG_PATH
    rm -rf "$1"
    cargo pgrx package --pg-config "$server" --out-dir "$1/root" "${FEATURES[@]}"
    mv "$1/root$("$server" --sharedir)/extension" "$1/extension"
    mv "$1/root$("$server" --pkglibdir)" "$1/lib"
}

# Builds the extension into a private copy of the chosen server, where the test harness finds it.
# SNOWFLAKE_PROFILE=dev asks for an unoptimised build.
stage_extension() {
    stage_server
    cargo pgrx install --profile "${SNOWFLAKE_PROFILE:-release}" --pg-config "$STAGED" "${FEATURES[@]}" >&2
    SNOWFLAKE_BINDIR=$(dirname "$STAGED")
    export SNOWFLAKE_BINDIR
}
