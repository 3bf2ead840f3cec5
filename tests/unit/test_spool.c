/* Intervals that wait to be written: which ones may, and that a kill loses none of them. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/store/spool.h"
#include "daemon/writer/idle.h"
#include "daemon/writer/writer.h"
#include "lib/file.h"
#include "tests/unit/support/planted.h"
#include "tests/unit/support/store_checks.h"

static const struct scan everything = { .parts = TABLE_BIT(TABLE_COUNT) - 1,
					.detail = DETAIL_OFFSETS };

static const char varied[] =
	"{'machine': {'host': 'h', 'forks': 9}, 'disks': [{'name': 'vda', 'writes': 3}],"
	" 'cpu': [{'pid': 7, 'comm': 'a', 'stack': 'main;libc.so.6!read+0x8;vfs_read_[k]'},"
	"  {'stack': '[truncated];libx.so!0x1234', 'count': 2},"
	"  {'stack': 'python:/app/cart.py!Cart.total@12;python=python3!eval'}],"
	" 'timings': [{'probe': 'p', 'ns': 5000, 'count': 4}],"
	" 'calls': [{'probe': 'p', 'stack': 'main;f', 'at': 3, 'duration_ns': 9, 'result': -2}],"
	" 'processes': [{'pid': 7, 'at': -5, 'cpu_ns': 12, 'grown_bytes': -4096}],"
	" 'counters': [{'kind': 'loss', 'topic': 'cpu', 'name': 'full', 'value': 5}]}";

/* JSON in which ' stands for ". It is the interval of ten seconds that has this index. */
static struct interval *interval_of(const char *text, int index)
{
	__autofree char *copy = strdup(text);
	json_auto_t *json = NULL;

	for (char *at = copy; (at = strchr(at, '\''));)
		*at = '"';
	json = json_loads(copy, 0, NULL);
	assert_non_null(json);
	return planted_interval(json, EPOCH_NS, EPOCH_NS + 10 * NS_PER_SEC * index);
}

static int write_to(void *store, struct interval *interval)
{
	assert_int_equal(store_write(store, &interval, 1, &(struct error){ 0 }), 0);
	interval_free(interval);
	return 0;
}

static int count(void *total, struct interval *interval)
{
	++*(int *)total;
	interval_free(interval);
	return 0;
}

static struct bytes must_pack(int index)
{
	__cleanup(interval_freep) struct interval *interval = interval_of(varied, index);
	struct bytes packed = { 0 };

	assert_int_equal(spool_pack(interval, &packed), 0);
	return packed;
}

static void must_spool(struct spool *spool, int first, int end)
{
	for (int i = first; i < end; i++) {
		__cleanup(bytes_free) struct bytes packed = must_pack(i);

		assert_int_equal(spool_add(spool, &packed), 0);
	}
}

static void assert_has_intervals(struct store *store, int intervals)
{
	struct config config = fresh_config();
	struct store *direct = must_open(&config);
	__reading expected = { 0 };
	__reading found = must_read(store, everything);

	for (int i = 0; i < intervals; i++)
		write_to(direct, interval_of(varied, i));
	expected = must_read(direct, everything);
	assert_int_equal(found.intervals, intervals);
	assert_int_equal(found.end_ns, expected.end_ns);
	assert_int_equal(found.duration_ns, expected.duration_ns);
	assert_string_equal(found.text, expected.text);
	store_close(direct);
}

static void a_new_writer_stores_the_spooled_intervals_that_the_store_lacks(void **unused)
{
	struct config config = fresh_config();
	struct writer_stages stages = { .store = must_open(&config),
					.recent = recent_new(&config) };
	struct writer *writer;
	struct spool spool;

	config.no_collect = true;
	config.retention = STORE_MAX_TIME; /* The writer expires history by the real clock. */
	store_reconfigure(stages.store, &config);
	spool_init(&spool, &config);
	must_spool(&spool, 0, 4);
	spool_close(&spool);
	write_to(stages.store, interval_of(varied, 0));

	assert_int_equal(symbols_new(&config, NULL, &stages.symbols, NULL), 0);
	assert_int_equal(writer_new(&config, &stages, &writer), 0);
	writer_free(writer);
	assert_has_intervals(stages.store, 4);
	assert_int_equal(access(spool.path, F_OK), -1);
	recent_free(stages.recent);
	symbols_free(stages.symbols);
	store_close(stages.store);
}

/* The disk is full, so they are still in memory when the writer has started. */
static void recovered_intervals_take_about_as_much_memory_as_the_spool(void **unused)
{
	struct config config = fresh_config();
	struct writer_stages stages = { .store = must_open(&config),
					.recent = recent_new(&config) };
	struct rlimit usual;
	struct writer *writer;
	struct unwritten held;
	struct spool spool;
	uint64_t spooled;

	config.no_collect = true;
	spool_init(&spool, &config);
	must_spool(&spool, 0, 100);
	spooled = spool.bytes;
	spool_close(&spool);
	assert_int_equal(symbols_new(&config, NULL, &stages.symbols, NULL), 0);

	signal(SIGXFSZ, SIG_IGN);
	assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0, usual.rlim_max }), 0);
	assert_int_equal(writer_new(&config, &stages, &writer), 0);
	held = recent_unwritten(stages.recent);
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
	assert_int_equal(held.count, 100);
	assert_in_range(held.bytes, 1, 3 * spooled);
	writer_free(writer);
	recent_free(stages.recent);
	symbols_free(stages.symbols);
	store_close(stages.store);
}

static void a_spool_cut_at_any_byte_gives_its_whole_intervals(void **unused)
{
	struct config config = fresh_config();
	__autofree char *bytes = NULL;
	uint64_t ends[2];
	struct spool spool;
	size_t size;

	store_close(must_open(&config));
	spool_init(&spool, &config);
	for (int i = 0; i < 2; i++) {
		must_spool(&spool, i, i + 1);
		ends[i] = spool.bytes;
	}
	assert_int_equal(file_read(spool.path, MIB, &bytes, &size), 0);
	for (size_t cut = 0; cut <= size; cut += cut + 200 < ends[0] ? 37 : 1) {
		int found = 0;

		assert_int_equal(spool_parse(bytes, cut, spool.owner, count, &found), 0);
		assert_int_equal(found, (cut >= ends[0]) + (cut >= ends[1]));
	}
	spool_clear(&spool);
}

static void damage_is_reported_and_another_stores_spool_is_passed_over(void **unused)
{
	struct config config = fresh_config();
	__autofree char *bytes = NULL;
	struct spool spool;
	int found = 0;
	size_t size;

	store_close(must_open(&config));
	spool_init(&spool, &config);
	must_spool(&spool, 0, 2);
	assert_int_equal(file_read(spool.path, MIB, &bytes, &size), 0);
	assert_int_equal(spool_parse(bytes, size, spool.owner + 1, count, &found), 0);
	assert_int_equal(found, 0);
	bytes[size - 10] ^= 1;
	assert_int_equal(spool_parse(bytes, size, spool.owner, count, &found), -EBADMSG);
	assert_int_equal(found, 1);
	spool_clear(&spool);
}

static void history_that_was_deleted_with_its_directory_does_not_come_back(void **unused)
{
	struct config config = fresh_config();
	struct spool spool;
	int found = 0;

	snprintf(strchr(config.state_dir, '\0'), sizeof("/state"), "/state");
	assert_int_equal(mkdir(config.state_dir, 0700), 0);
	spool_init(&spool, &config);
	must_spool(&spool, 0, 2);
	spool_close(&spool);
	assert_int_equal(rmdir(config.state_dir), 0);
	usleep(20000); /* The times of files advance by ticks. */
	assert_int_equal(mkdir(config.state_dir, 0700), 0);
	spool_init(&spool, &config);
	assert_int_equal(spool_recover(&spool, count, &found), 0);
	assert_int_equal(found, 0);
	spool_clear(&spool);
}

static void a_spool_that_was_removed_takes_no_more(void **unused)
{
	__cleanup(bytes_free) struct bytes packed = must_pack(1);
	struct config config = fresh_config();
	struct spool spool;

	store_close(must_open(&config));
	spool_init(&spool, &config);
	must_spool(&spool, 0, 1);
	assert_int_equal(unlink(spool.path), 0);
	assert_int_equal(spool_add(&spool, &packed), -ESTALE);
	spool_clear(&spool);
}

static void a_spool_that_was_replaced_has_the_new_intervals_and_takes_more(void **unused)
{
	__cleanup(bytes_free) struct bytes packed = must_pack(0);
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	struct spool spool;

	spool_init(&spool, &config);
	must_spool(&spool, 5, 8);
	assert_int_equal(spool_replace(&spool, (const struct bytes *[]){ &packed }, 1), 0);
	must_spool(&spool, 1, 2);
	assert_int_equal(spool_recover(&spool, write_to, store), 0);
	assert_has_intervals(store, 2);
	spool_clear(&spool);
	store_close(store);
}

static void only_an_interval_with_little_work_and_no_trouble_is_idle(void **unused)
{
	static const struct {
		const char *json;
		bool idle;
	} cases[] = {
		{ varied, true },
		{ "{'duration': 1}", false },
		{ "{'cpu': [{'stack': 'main', 'ns': 1100000000}]}", false },
		{ "{'machine': {'busy_ns': 1100000000}}", false },
		{ "{'machine': {'busy_ns': 1100000000, 'scope': '/a'}}", true },
		{ "{'machine': {'io_pressure_ns': 1100000000}}", false },
		{ "{'accounts': [{'cgroup': '/a', 'value': [0, 0, 0, 0, 0, 0, 1100000000]}]}",
		  false },
		{ "{'events': [{'kind': 'crash'}]}", false },
		{ "{'symptoms': [{'measure': 'lock_waits'}]}", false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__cleanup(interval_freep) struct interval *interval = interval_of(cases[i].json, 0);

		if (interval_is_idle(interval) != cases[i].idle)
			fail_msg("misjudged: %s", cases[i].json);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_new_writer_stores_the_spooled_intervals_that_the_store_lacks),
		cmocka_unit_test(recovered_intervals_take_about_as_much_memory_as_the_spool),
		cmocka_unit_test(a_spool_cut_at_any_byte_gives_its_whole_intervals),
		cmocka_unit_test(damage_is_reported_and_another_stores_spool_is_passed_over),
		cmocka_unit_test(history_that_was_deleted_with_its_directory_does_not_come_back),
		cmocka_unit_test(a_spool_that_was_removed_takes_no_more),
		cmocka_unit_test(a_spool_that_was_replaced_has_the_new_intervals_and_takes_more),
		cmocka_unit_test(only_an_interval_with_little_work_and_no_trouble_is_idle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
