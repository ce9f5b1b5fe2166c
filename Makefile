# PG_CONFIG=/path/to/pg_config picks the server. docs/start/install.md and CONTRIBUTING.md describe the targets.
export PG_CONFIG

SEED ?= 1
IDS ?= 100000000
FAULTS ?= 200
RUNS ?= 10000000

.PHONY: all demo cluster-demo test test-upgrade test-extensions test-clients test-patroni test-monitoring test-packages test-citus test-tle test-19 test-cassert fuzz soak bench bench-citus install uninstall package dist lint

all:
	@scripts/install build

demo:
	@scripts/run snowflake_id_tests demo

cluster-demo:
	@scripts/run snowflake_id_tests cluster-demo

test:
	@scripts/test

test-upgrade test-extensions test-clients test-patroni test-monitoring test-packages:
	@scripts/$@

test-citus:
	@scripts/citus test

test-tle:
	@scripts/test-tle

test-19 test-cassert:
	@scripts/test-special $(@:test-%=%)

fuzz:
	@scripts/fuzz $(SEED) $(RUNS)

soak:
	@scripts/run snowflake_id_tests soak $(SEED) $(IDS) $(FAULTS)

bench:
	@scripts/run snowflake_id_bench bench $(SECTIONS)

bench-citus:
	@scripts/citus bench

install uninstall:
	@scripts/install $@

package:
	@scripts/package

dist:
	@scripts/package source

lint:
	@scripts/lint
