/* What the store's unit tests share. Each of these fails the test if it cannot do its job. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>

#include "tests/unit/support/generator.h"
#include "tests/unit/support/stores.h"

#include <cmocka.h>

/* A midnight, in UTC. */
#define EPOCH_NS (20000 * NS_PER_DAY)
#define ALL_PARTS (TABLE_BIT(TABLE_MACHINE) - 1)

/* The default limits, on a directory that is new to this test. */
struct config fresh_config(void);
/* The same, with a copy of one of the stores in tests/cli/stores. */
struct config released_store(const char *name);
struct store *must_open(const struct config *config);
/* Plants intervals from JSON in which ' stands for ", with times that count from EPOCH_NS. */
void must_plant(struct store *store, const char *format, ...) PRINTF(2, 3);
/* Writes generated intervals until `until_ns`, and tidies after each as the daemon does. */
void must_generate(struct store *store, struct generator *generator, int64_t until_ns);
void must_settle(struct store *store, int64_t now_ns);
/* Takes a snapshot, which must give `expected`, and returns what must_open() needs to read it. */
struct config must_snapshot(struct store *store, struct snapshot_request request, int expected);

/*
 * What a scan returned, as text: each distinct row on a line, with equal rows added up, sorted.
 * A stack is folded, and shows offsets if they were asked for.
 */
struct store_reading {
	char *text;
	size_t intervals, rows;
	int64_t start_ns, end_ns;
	uint64_t duration_ns;
	struct scan scan;
};

void reading_free(struct store_reading *reading);
#define __reading __cleanup(reading_free) struct store_reading
/* A scan without a window reads everything. Checks that intervals come in order and apart. */
int try_read(struct store *store, struct scan scan, struct store_reading *ret, struct error *error);
struct store_reading must_read(struct store *store, struct scan scan);
void assert_has_line(const struct store_reading *reading, const char *line);

/* Runs SQL on a store's database behind its back, and returns the last number that it selects. */
int64_t must_sql(const struct config *config, const char *format, ...) PRINTF(2, 3);
/* The output of a shell command, run in the store's directory. To be freed. */
char *must_shell(const struct config *config, const char *command);
