# The part of scripts/assemble-sql that works function by function. It reads two files: an edition's
# whole sources, to learn the public functions, and then the sources that it is to print.
#
# - A function without a COMMENT ON gets the first paragraph of the comment above it as one.
# - @public_functions@ becomes a row for each public function: its name, and the types of the
#   arguments that a call must give. @version@ and @features@ are filled in too.
# - The plain-SQL edition leaves out what portable/omitted lists, and each function that is written
#   in C or that an earlier file has defined. So it replaces a shared function by listing its own first.

function die(message) {
    print "error: " file ": " message >"/dev/stderr"
    failed = 1
    exit 1
}

function emit(text,    lines, count, i) {
    if (learning) return
    count = split(text, lines, "\n")
    for (i = 1; i < count; i++) {
        if (lines[i] != "" || last != "") print lines[i]
        last = lines[i]
    }
}

# Sets `signature` to the arguments of the held function, and `required` to the types that a call must give.
function read_arguments(    text, i, c, depth, quoted, argument, optional) {
    text = substr(code, index(code, "(") + 1)
    signature = required = ""
    for (i = 1; depth >= 0 && i <= length(text); i++) {
        c = substr(text, i, 1)
        if (c == "'") quoted = !quoted
        if (!quoted) depth += (c ~ /[[(]/) - (c ~ /[])]/)
        if (quoted || depth > 0 || (depth == 0 && c != ",")) {
            argument = argument c
            continue
        }
        gsub(/ +/, " ", argument)
        gsub(/^ | $/, "", argument)
        optional = sub(/ DEFAULT .*/, "", argument)
        if (argument != "" && argument !~ /^OUT /) {
            sub(/^(IN |INOUT |VARIADIC )?[a-z_0-9"]+ /, "", argument)
            signature = signature (signature == "" ? "" : ", ") argument
            if (!optional) required = required (required == "" ? "" : ",") argument
        }
        argument = ""
    }
}

function derived_comment(    head) {
    if (purpose == "") die(name " needs a comment above it that says what it is for")
    if (kind == "plain" && !is_public) return ""
    gsub(/'/, "''", purpose)
    head = "COMMENT ON " routine " " name "(" signature ") IS"
    return head (length(head purpose) > 116 ? "\n    '" : " '") purpose "';\n"
}

# Prints or drops what is held: some comment lines, and perhaps the function below them.
function flush() {
    if (name != "") {
        is_public = name ~ /^snowflake_[a-z_0-9]+$/
        if (is_public || !has_comment) read_arguments()
        if (!has_comment) held = held derived_comment()
        if (kind == "plain" && (code ~ /LANGUAGE (c|internal) / || (name in home && home[name] != file))) {
            held = ""
        } else {
            home[name] = file
            if (learning && is_public) rows = rows (rows == "" ? "" : ",\n        ") "('" name "', '{" required "}')"
        }
    }
    emit(held)
    held = name = code = purpose = state = ""
    has_comment = past_purpose = 0
}

FNR == 1 {
    flush()
    learning = NR == 1
    split("", home)
    if (kind == "plain") {
        while ((got = getline omitted <"portable/omitted") > 0) home[omitted] = "nowhere"
        if (got < 0) die("cannot read portable/omitted")
        close("portable/omitted")
    }
}

state == "ended" && /^COMMENT ON (FUNCTION|PROCEDURE) / { state = "comment"; has_comment = 1 }
state == "ended" { flush() }
/^-- From .*\.sql\.$/ {
    if (name != "") die("cannot find the end of " name)
    flush()
    file = substr($3, 1, length($3) - 1)
    if (!(file in home)) emit($0 "\n")
    next
}
file in home { next }
kind == "update" && /^-- BEGIN INSTALL ONLY$/, /^-- END INSTALL ONLY$/ { next }

{
    gsub(/@public_functions@/, rows)
    gsub(/@version@/, version)
    gsub(/@features@/, features)
}

# The hand-written parts of an update are printed as they stand.
kind == "update" && file ~ /^updates\// { emit($0 "\n"); next }

state == "" && /^CREATE (FUNCTION|PROCEDURE) / {
    state = "header"
    routine = $2
    name = $3
    sub(/\(.*/, "", name)
}

kind != "install" && /^CREATE (FUNCTION|PROCEDURE|VIEW) / { sub(/^CREATE/, "CREATE OR REPLACE") }

kind == "plain" {
    # The layout is a domain over text there, so it has no operators of its own.
    while (match($0, /OPERATOR\(@extschema@\.[=<>]+\)/))
        $0 = substr($0, 1, RSTART - 1) substr($0, RSTART + 21, RLENGTH - 22) substr($0, RSTART + RLENGTH)
    # With pg_tle the server would fill this in, and so alter the text before its checksum is taken.
    gsub(/@extschema@/, "@home@")
    # The shared files' types serve only their helpers, which are made again along with them.
    if (/^CREATE TYPE [a-z_.]+ AS/) emit("DROP TYPE IF EXISTS " $3 " CASCADE;\n")
}

{ held = held $0 "\n" }

state == "" {
    if (!/^--/ || /^-- (BEGIN|END) INSTALL ONLY$/) flush()
    else if ($0 == "--") past_purpose = 1
    else if (!past_purpose) purpose = purpose (purpose == "" ? "" : " ") substr($0, 4)
    next
}

/^ *--/ { next }

# A function ends at the first semicolon that ends a line outside its body.
state == "header" {
    code = code $0 " "
    if (/BEGIN ATOMIC$/) state = "atomic"
    else if (match($0, /\$[a-z_]*\$/)) {
        quote = substr($0, RSTART, RLENGTH)
        $0 = substr($0, RSTART + RLENGTH)
        state = "quoted"
    }
}
state == "quoted" && index($0, quote) || state == "atomic" && /^END;$/ { state = "header" }
state == "header" && /;$/ { state = "ended" }
state == "comment" && /';$/ { flush() }

END {
    if (failed) exit 1
    if (name != "" && state != "ended") die("cannot find the end of " name)
    flush()
}
