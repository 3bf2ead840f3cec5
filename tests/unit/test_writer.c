/* The writer's queue, while its thread is held up. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>

#include "daemon/writer/writer.h"
#include "tests/unit/support/store_checks.h"

#define INTERVALS 40
#define QUEUE_MIB 12 /* With the default `memory`. */

static struct interval *first_second(void)
{
	struct interval *interval = interval_new();

	interval->end_ns = NS_PER_SEC;
	interval->duration_ns = NS_PER_SEC;
	return interval;
}

/* Each has one CPU sample, and a mebibyte each of slow calls and of counted events. */
static int submit_all(void *writer, struct dict *dict, uint32_t object)
{
	for (int i = 0; i < INTERVALS; i++) {
		struct interval *interval = first_second();

		vec_push(&interval->samples[SIGNAL_CPU], (struct sample){ .count = 1 });
		vec_reserve(&interval->calls, MIB / sizeof(struct call));
		vec_reserve(&interval->probe_events, MIB / sizeof(struct sample));
		writer_submit(writer, interval);
	}
	return 0;
}

static void a_writer_that_falls_behind_keeps_to_its_bound_and_counts_the_loss(void **unused)
{
	struct config config = fresh_config();
	struct writer_stages stages = { .store = must_open(&config),
					.recent = recent_new(&config) };
	struct interval *held = first_second();
	json_auto_t *status = json_object();
	struct writer *writer;
	int64_t dropped, kept;

	config.no_collect = true; /* So what stays in the queue is counted as "naming_failed". */
	assert_int_equal(symbols_new(&config, NULL, &stages.symbols, NULL), 0);
	assert_int_equal(writer_new(&config, &stages, &writer), 0);
	dict_add_object(held->dict, &(struct object){ .key = dict_add_string(held->dict, "app") });
	assert_int_equal(recent_add(stages.recent, held), 0);
	/* This holds the lock of `recent`, which the thread needs for its first or second one. */
	recent_rename(stages.recent, "app", submit_all, writer);
	assert_int_equal(writer_flush(writer, NULL), 0);

	assert_int_equal(writer_status(writer, status), 0);
	dropped = json_i64(json_object_get(status, "lost"), "cpu.writer_too_slow");
	kept = json_i64(json_object_get(status, "lost"), "cpu.naming_failed");
	assert_int_equal(dropped + kept, INTERVALS);
	assert_in_range(kept, 2, 2 + QUEUE_MIB / 2);
	writer_free(writer);
	recent_free(stages.recent);
	symbols_free(stages.symbols);
	store_close(stages.store);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_writer_that_falls_behind_keeps_to_its_bound_and_counts_the_loss),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
