/* The store under failing allocations, failing disks, sudden death and damage. */
#include <signal.h>
#include <sqlite3.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "daemon/store/internal.h"
#include "lib/hash.h"
#include "tests/unit/support/store_checks.h"

/* How many more operations of each kind succeed; negative for all. */
static struct fuse {
	long left;
	bool blown, lasting, fatal;
} memory = { .left = -1 }, disk = { .left = -1 };

static bool blows(struct fuse *fuse)
{
	if (fuse->left < 0 || fuse->left-- > 0)
		return fuse->blown && fuse->lasting;
	if (fuse->fatal)
		raise(SIGKILL);
	return fuse->blown = true;
}

/* mk/store.mk has the linker send the project's allocations here. */
#define WRAP(name, parameters, ...)                                                                \
	void *__real_##name parameters;                                                            \
	void *__wrap_##name parameters;                                                            \
	void *__wrap_##name parameters                                                             \
	{                                                                                          \
		return blows(&memory) ? NULL : __real_##name(__VA_ARGS__);                         \
	}
WRAP(malloc, (size_t size), size)
WRAP(calloc, (size_t count, size_t size), count, size)
WRAP(reallocarray, (void *old, size_t count, size_t size), old, count, size)

static sqlite3_mem_methods real_memory;

static void *failing_malloc(int size)
{
	return blows(&memory) ? NULL : real_memory.xMalloc(size);
}

static void *failing_realloc(void *old, int size)
{
	return blows(&memory) ? NULL : real_memory.xRealloc(old, size);
}

static int fail_with(int code)
{
	errno = code;
	return -1;
}

static ssize_t failing_write(int fd, const void *data, size_t size, off_t at)
{
	return blows(&disk) ? fail_with(disk.lasting ? ENOSPC : EIO) : pwrite(fd, data, size, at);
}

static ssize_t failing_read(int fd, void *data, size_t size, off_t at)
{
	return !disk.lasting && blows(&disk) ? fail_with(ETIMEDOUT) : pread(fd, data, size, at);
}

static int failing_truncate(int fd, off_t size)
{
	return blows(&disk) ? fail_with(EIO) : ftruncate(fd, size);
}

static void hook_sqlite(void)
{
	sqlite3_mem_methods failing;
	sqlite3_vfs *vfs;

	if (real_memory.xMalloc)
		return;
	sqlite3_shutdown();
	sqlite3_config(SQLITE_CONFIG_GETMALLOC, &real_memory);
	failing = real_memory;
	failing.xMalloc = failing_malloc;
	failing.xRealloc = failing_realloc;
	assert_int_equal(sqlite3_config(SQLITE_CONFIG_MALLOC, &failing), SQLITE_OK);
	vfs = sqlite3_vfs_find(NULL);
	vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)failing_write);
	vfs->xSetSystemCall(vfs, "pread64", (sqlite3_syscall_ptr)failing_read);
	vfs->xSetSystemCall(vfs, "ftruncate", (sqlite3_syscall_ptr)failing_truncate);
}

static int ignore_interval(void *data, const struct interval *interval)
{
	return 0;
}

static int keep_names(void *data, struct dict *dict, uint32_t object)
{
	return 0;
}

static int read_and_copy(struct store *store, struct error *error)
{
	__cleanup(store_snapshot_free) struct store_snapshot snapshot = { 0 };
	__cleanup(store_reader_closep) struct store_reader *reader = NULL;
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct scan scan = { .until_ns = INT64_MAX,
			     .parts = ALL_PARTS,
			     .detail = DETAIL_OFFSETS,
			     .dict = dict,
			     .each = ignore_interval };
	int r = dict ? store_reader_open(store, &reader, error) : -ENOMEM;

	if (r == 0)
		r = store_scan(reader, &scan, error);
	return r < 0 ? r
		     : store_snapshot(reader, &(struct snapshot_request){ .until_ns = INT64_MAX },
				      &snapshot, error);
}

#define STAGES 6
#define STAGE_INTERVALS 5 /* The last four are enough for a bundle. */

static int run_stage(int stage, const struct config *config, struct store **store,
		     struct interval **intervals)
{
	struct error error = { 0 };

	if (stage == 0)
		return store_open(config, store, &error);
	if (stage == 1)
		return store_write(*store, intervals, 1, &error);
	if (stage == 2)
		return store_write_and_tidy(*store, store_fetch_from_array, intervals + 1,
					    STAGE_INTERVALS - 1, EPOCH_NS, &error);
	if (stage == 3)
		return stores_settle(*store, EPOCH_NS, &error);
	if (stage == 4)
		return store_rename(*store, "generated:libc", keep_names, NULL, &error);
	return read_and_copy(*store, &error);
}

/* A store's life, in which a stage that fails is tried again once the fault has passed. */
static char *live_through(struct fuse *fuse, struct fuse fault, struct interval **intervals,
			  bool *ret_blown)
{
	struct config config = fresh_config();
	struct store *store = NULL;
	struct store_reading all;

	*fuse = fault;
	*ret_blown = false;
	for (int stage = 0; stage < STAGES; stage++) {
		int r = run_stage(stage, &config, &store, intervals);

		if (r >= 0)
			continue;
		assert_true(fuse->blown);
		if (fuse == &memory)
			assert_int_equal(r, -ENOMEM);
		fuse->lasting = false;
		assert_int_equal(run_stage(stage, &config, &store, intervals), 0);
	}
	*ret_blown = fuse->blown;
	*fuse = (struct fuse){ .left = -1 };
	assert_string_equal(store->set_aside, "");
	all = must_read(store, (struct scan){ .parts = ALL_PARTS, .detail = DETAIL_FUNCTIONS });
	store_close(store);
	return all.text;
}

static void sweep(struct fuse *fuse, bool lasting, long least, long stride)
{
	struct generator generator = { 1, 1, 1, 1, 30 * NS_PER_SEC, EPOCH_NS, .boot = 0 };
	struct interval *intervals[STAGE_INTERVALS];
	__autofree char *expected = NULL;
	bool blown;
	long at;

	hook_sqlite();
	for (int i = 0; i < STAGE_INTERVALS; i++)
		intervals[i] = generate_interval(&generator);
	expected = live_through(fuse, (struct fuse){ .left = -1 }, intervals, &blown);
	/* PROFD_EVERY_FAULT=1 tries them all, which takes minutes. */
	stride = getenv("PROFD_EVERY_FAULT") ? 1 : stride;
	for (at = 0, blown = true; blown; at += stride) {
		__autofree char *text = live_through(
			fuse, (struct fuse){ .left = at, .lasting = lasting }, intervals, &blown);

		if (!streq(text, expected))
			fail_msg("the store differs after fault %ld", at);
	}
	assert_true(at >= least);
	for (int i = 0; i < STAGE_INTERVALS; i++)
		interval_free(intervals[i]);
}

static void a_failed_allocation_loses_nothing(void **state)
{
	sweep(&memory, false, 1000, 41);
}

static void a_spell_without_memory_loses_nothing(void **state)
{
	sweep(&memory, true, 1000, 97);
}

static void an_io_error_loses_nothing(void **state)
{
	sweep(&disk, false, 100, 3);
}

static void a_spell_with_a_full_disk_loses_nothing(void **state)
{
	sweep(&disk, true, 100, 3);
}

static void after_a_full_disk_even_a_short_log_gives_its_space_back(void **state)
{
	struct generator generator = { 1, 1, 1, 1, 30 * NS_PER_SEC, EPOCH_NS, .boot = 0 };
	struct config config = fresh_config();
	struct interval *interval;
	struct store *store;

	hook_sqlite();
	store = must_open(&config);
	must_generate(store, &generator, EPOCH_NS + NS_PER_MIN);
	assert_true(db_size(config.state_dir, "/profd.db-wal") > 0);
	interval = generate_interval(&generator);
	disk = (struct fuse){ .lasting = true };
	assert_int_equal(store_write(store, &interval, 1, &(struct error){ 0 }), -ENOSPC);
	disk = (struct fuse){ .left = -1 };
	must_settle(store, EPOCH_NS);
	assert_int_equal(db_size(config.state_dir, "/profd.db-wal"), 0);
	interval_free(interval);
	store_close(store);
}

static char *text_of(struct config config)
{
	struct store *store;
	struct store_reading all;

	config.no_collect = true;
	store = must_open(&config);
	all = must_read(store, (struct scan){ .parts = ALL_PARTS, .detail = DETAIL_OFFSETS });
	store_close(store);
	return all.text;
}

/* At each operation on the disk in turn, the process dies, or the disk fills and stays full. */
static void an_interrupted_migration_loses_nothing(void **state)
{
	__autofree char *expected = text_of(released_store("v1"));
	int versions_left[3] = { 0 }, status = 1;

	hook_sqlite();
	for (long at = 0; status; at++) {
		for (int dies = 0; dies < 2; dies++) {
			struct config config = released_store("v1");
			__autofree char *before = NULL;
			__autofree char *after = NULL;
			pid_t child = fork();

			if (child == 0) {
				struct store *store = NULL;

				disk = (struct fuse){ .left = at, .lasting = true, .fatal = dies };
				store_open(&config, &store, &(struct error){ 0 });
				store_close(store);
				_exit(disk.blown);
			}
			assert_int_equal(waitpid(child, &status, 0), child);
			before = text_of(config);
			assert_string_equal(before, expected);
			versions_left[must_sql(&config, "PRAGMA user_version")]++;
			store_close(must_open(&config));
			assert_int_equal(must_sql(&config, "PRAGMA user_version"), 2);
			after = text_of(config);
			assert_string_equal(after, expected);
		}
	}
	assert_true(versions_left[1] >= 4 && versions_left[2] >= 4);
}

static struct generator writing_from(int64_t next_ns)
{
	return (struct generator){ 5, 1, 2, 5, 30 * NS_PER_SEC, next_ns, .boot = 0 };
}

/* Writes and tidies until it is killed, and tells the end of each interval once that is written. */
static _Noreturn void write_for_ever(const struct config *config, int64_t next_ns,
				     volatile int64_t *written_ns)
{
	struct generator generator = writing_from(next_ns);
	struct store *store = NULL;
	struct error error;

	if (store_open(config, &store, &error) < 0)
		_exit(1);
	for (;;) {
		struct interval *interval = generate_interval(&generator);

		if (store_write(store, &interval, 1, &error) < 0)
			_exit(1);
		*written_ns = interval->end_ns;
		interval_free(interval);
		if (stores_settle(store, generator.next_ns, &error) < 0)
			_exit(1);
	}
}

static int check_samples(void *data, const struct interval *interval)
{
	uint64_t samples = 0;
	int64_t *end_ns = data;

	vec_foreach(sample, &interval->samples[SIGNAL_CPU])
		samples += sample->count;
	assert_int_equal(samples, writing_from(0).frequency * interval->duration_ns / NS_PER_SEC);
	assert_int_equal(interval->duration_ns, interval->end_ns - interval->start_ns);
	assert_true(!*end_ns || interval->start_ns == *end_ns);
	*end_ns = interval->end_ns;
	return 0;
}

/* The store opens undamaged, with unbroken history and every sample. Returns where that ends. */
static int64_t check_survivor(const struct config *config)
{
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct store *store = must_open(config);
	struct store_reader *reader;
	int64_t end_ns = 0;
	struct scan scan = { .until_ns = INT64_MAX,
			     .parts = 1,
			     .dict = dict,
			     .each = check_samples,
			     .data = &end_ns };
	struct error error;

	assert_string_equal(store->set_aside, "");
	assert_int_equal(store_reader_open(store, &reader, &error), 0);
	assert_int_equal(store_scan(reader, &scan, &error), 0);
	store_reader_close(reader);
	store_close(store);
	return end_ns;
}

static void await_interval(pid_t child, const volatile int64_t *written_ns)
{
	int64_t before_ns = *written_ns;

	while (*written_ns == before_ns) {
		assert_int_equal(waitpid(child, NULL, WNOHANG), 0);
		usleep(200);
	}
}

static void killed_at_any_moment_it_has_all_that_it_wrote(void **state)
{
	volatile int64_t *written_ns = mmap(NULL, sizeof(int64_t), PROT_READ | PROT_WRITE,
					    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct config config = fresh_config();
	int64_t end_ns = 0;

	config.store = MIB;
	for (uint64_t round = 0; round < 300; round++) {
		pid_t child = fork();
		int status;

		if (child == 0)
			write_for_ever(&config, end_ns ?: EPOCH_NS, written_ns);
		/*
		 * A third die while they open the store, a third after one interval, and a third
		 * after two, so that the tidying between those is done however slow the machine.
		 */
		for (uint64_t i = 0; i < round % 3; i++)
			await_interval(child, written_ns);
		usleep((useconds_t)(hash_u64(round) % 6000));
		kill(child, SIGKILL);
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
		end_ns = check_survivor(&config);
		assert_true(end_ns >= *written_ns);
	}
	assert_true(must_sql(&config, "SELECT min(start_ns) FROM intervals WHERE level = 0") >
		    EPOCH_NS);
}

static void assert_set_aside(struct store *store, const struct config *config, const char *checksum)
{
	__autofree char *kept = must_shell(config, "cksum < $(ls profd.db.damaged-* | head -n 1)");
	__reading all = { 0 };

	assert_string_equal(kept, checksum);
	must_plant(store, "[{'start': 9000, 'cpu': [{'stack': 'afterwards'}]}]");
	all = must_read(store, (struct scan){ .parts = 1 });
	assert_has_line(&all, "cpu afterwards: 1 10000000 0");
	store_close(store);
}

static struct config some_history(void)
{
	struct generator generator = writing_from(EPOCH_NS);
	struct config config = fresh_config();
	struct store *store = must_open(&config);

	must_generate(store, &generator, EPOCH_NS + 5 * NS_PER_MIN);
	store_close(store);
	return config;
}

static void a_store_found_damaged_at_the_start_is_set_aside(void **state)
{
	static const char *const harms[] = {
		"echo not a database > profd.db",
		"truncate -s 50000 profd.db",
		"dd if=/dev/zero of=profd.db bs=100 count=1 conv=notrunc status=none",
		"yes | dd of=profd.db bs=4096 seek=9 count=9 iflag=fullblock conv=notrunc status=none",
		"sed -i s/duration_ns/duration_xx/ profd.db",
	};

	for (size_t i = 0; i < ARRAY_SIZE(harms); i++) {
		struct config config = some_history();
		__autofree char *checksum = NULL;

		free(must_shell(&config, harms[i]));
		checksum = must_shell(&config, "cksum < profd.db");
		assert_set_aside(must_open(&config), &config, checksum);
	}
}

static void damage_that_a_write_or_a_query_meets_is_set_aside(void **state)
{
	for (int by_query = 0; by_query < 2; by_query++) {
		struct config config = some_history();
		struct store *store = must_open(&config);
		__autofree char *checksum = NULL;
		__reading failed = { 0 };
		struct store_reader *bystander;
		struct error error;

		assert_int_equal(store_reader_open(store, &bystander, &error), 0);
		must_settle(store, EPOCH_NS);
		free(must_shell(
			&config,
			"yes | dd of=profd.db bs=4096 seek=2 count=30 iflag=fullblock conv=notrunc status=none"));
		checksum = must_shell(&config, "cksum < profd.db");
		if (by_query) {
			assert_int_equal(
				try_read(store, (struct scan){ .parts = 1 }, &failed, &error),
				-EUCLEAN);
			assert_non_null(strstr(error.message, "damaged"));
		}
		must_plant(store, "[{'start': 8000}]");
		store_reader_close(bystander);
		assert_set_aside(store, &config, checksum);
	}
}

static void a_reader_of_the_damaged_store_does_not_condemn_the_new_one(void **state)
{
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct scan scan = {
		.until_ns = INT64_MAX, .parts = 1, .dict = dict, .each = ignore_interval
	};
	struct config config = some_history();
	struct store *store = must_open(&config);
	struct store_reader *reader;
	struct error error;

	assert_int_equal(store_reader_open(store, &reader, &error), 0);
	free(must_shell(
		&config,
		"yes | dd of=profd.db bs=4096 seek=2 count=30 iflag=fullblock conv=notrunc status=none"));
	for (int round = 0; round < 2; round++) {
		assert_int_equal(store_scan(reader, &scan, &error), -EUCLEAN);
		must_plant(store, "[{'start': %d}]", 8000 + 10 * round);
	}
	assert_int_equal(must_sql(&config, "SELECT count(*) FROM intervals"), 2);
	store_reader_close(reader);
	store_close(store);
}

static void a_store_that_was_removed_begins_again(void **state)
{
	struct config config = some_history();
	struct store *store = must_open(&config);
	__reading all = must_read(store, (struct scan){ 0 });

	for (int round = 0; round < 2; round++) {
		reading_free(&all);
		free(must_shell(&config, "rm profd.db*"));
		must_plant(store, "[{'start': 9000}]");
		all = must_read(store, (struct scan){ 0 });
		assert_int_equal(all.intervals, 1);
		assert_int_equal(must_sql(&config, "SELECT count(*) FROM intervals"), 1);
	}
	store_close(store);
}

static int find_damage(struct store *store, void *data)
{
	return -EUCLEAN;
}

static void damage_that_never_ends_does_not_fill_the_disk(void **state)
{
	struct config config = some_history();
	struct store *store = must_open(&config);

	for (int round = 0; round < 5; round++)
		assert_true(store_transact(store, find_damage, NULL) < 0);
	free(must_shell(&config, "test $(ls profd.db.damaged-*[0-9] | wc -l) = 1"));
	store_close(store);
}

static void one_bad_blob_is_counted_as_a_loss_at_every_level(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);

	must_plant(store, "[{'start': 0, 'repeat': 3, 'cpu': [{'stack': 'work'}]}, {'start': 60}]");
	must_sql(
		&config,
		"UPDATE blobs SET data = substr(data, 1, length(data) - 1) WHERE id = (SELECT min(id) FROM blobs)");
	for (int rolled = 0; rolled < 2; rolled++) {
		__reading all = must_read(store, (struct scan){ .parts = 1 });

		assert_int_equal(all.intervals, rolled ? 2 : 4);
		assert_has_line(&all, "cpu work: 2 20000000 0");
		assert_has_line(&all, "counter 0 daemon/" LOSS_DAMAGED ": 1 0 0");
		must_settle(store, EPOCH_NS);
	}
	store_close(store);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_failed_allocation_loses_nothing),
		cmocka_unit_test(a_spell_without_memory_loses_nothing),
		cmocka_unit_test(an_io_error_loses_nothing),
		cmocka_unit_test(a_spell_with_a_full_disk_loses_nothing),
		cmocka_unit_test(after_a_full_disk_even_a_short_log_gives_its_space_back),
		cmocka_unit_test(an_interrupted_migration_loses_nothing),
		cmocka_unit_test(killed_at_any_moment_it_has_all_that_it_wrote),
		cmocka_unit_test(a_store_found_damaged_at_the_start_is_set_aside),
		cmocka_unit_test(damage_that_a_write_or_a_query_meets_is_set_aside),
		cmocka_unit_test(a_reader_of_the_damaged_store_does_not_condemn_the_new_one),
		cmocka_unit_test(a_store_that_was_removed_begins_again),
		cmocka_unit_test(damage_that_never_ends_does_not_fill_the_disk),
		cmocka_unit_test(one_bad_blob_is_counted_as_a_loss_at_every_level),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
