/* Plants intervals, and prints what a scan returns in a form that tests can compare. */
#include "tests/unit/support/store_checks.h"

#include <inttypes.h>
#include <sqlite3.h>

struct config fresh_config(void)
{
	char directory[PATH_MAX];

	snprintf(directory, sizeof(directory), "%s/store-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	assert_non_null(mkdtemp(directory));
	return stores_config(directory);
}

static void assert_done(int result, const struct error *error)
{
	if (result < 0)
		fail_msg("%s", error_text(error, result));
}

struct store *must_open(const struct config *config)
{
	struct error error = { 0 };
	struct store *store = NULL;

	assert_done(store_open(config, &store, &error), &error);
	return store;
}

struct config released_store(const char *name)
{
	struct config config = fresh_config();
	char command[2 * PATH_MAX], top[PATH_MAX];

	assert_non_null(getcwd(top, sizeof(top)));
	snprintf(command, sizeof(command), "zstd -dq '%s/tests/cli/stores/%s.db.zst' -o profd.db",
		 top, name);
	free(must_shell(&config, command));
	return config;
}

void must_plant(struct store *store, const char *format, ...)
{
	__autofree char *text = NULL;
	struct error error = { 0 };
	json_error_t problem;
	va_list arguments;
	json_t *list;

	va_start(arguments, format);
	assert_true(vasprintf(&text, format, arguments) > 0);
	va_end(arguments);
	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	list = json_loads(text, 0, &problem);
	if (!list)
		fail_msg("%s in %s", problem.text, text);
	assert_done(stores_plant(store, list, EPOCH_NS, &error), &error);
	json_decref(list);
}

void must_settle(struct store *store, int64_t now_ns)
{
	struct error error = { 0 };

	assert_done(stores_settle(store, now_ns, &error), &error);
}

struct config must_snapshot(struct store *store, struct snapshot_request request, int expected)
{
	__cleanup(store_snapshot_free) struct store_snapshot snapshot = { 0 };
	__cleanup(store_reader_closep) struct store_reader *reader = NULL;
	struct config config = fresh_config();
	struct error error;
	char command[64];

	assert_int_equal(store_reader_open(store, &reader, &error), 0);
	assert_int_equal(store_snapshot(reader, &request, &snapshot, &error), expected);
	snprintf(command, sizeof(command), "cat /proc/%d/fd/%d > profd.db", getpid(), snapshot.fd);
	if (!expected)
		free(must_shell(&config, command));
	config.no_collect = true;
	return config;
}

void must_generate(struct store *store, struct generator *generator, int64_t until_ns)
{
	while (generator->next_ns < until_ns) {
		__cleanup(interval_freep) struct interval *interval = generate_interval(generator);
		struct error error = { 0 };

		assert_non_null(interval);
		assert_done(store_write(store, &interval, 1, &error), &error);
		must_settle(store, generator->next_ns);
	}
}

static int keep_number(void *data, int count, char **values, char **names)
{
	*(int64_t *)data = values[0] ? strtoll(values[0], NULL, 10) : 0;
	return 0;
}

int64_t must_sql(const struct config *config, const char *format, ...)
{
	char path[PATH_MAX + 16];
	__autofree char *sql = NULL;
	int64_t number = 0;
	va_list arguments;
	sqlite3 *db;

	va_start(arguments, format);
	assert_true(vasprintf(&sql, format, arguments) > 0);
	va_end(arguments);
	snprintf(path, sizeof(path), "%s/profd.db", config->state_dir);
	if (sqlite3_open(path, &db) || sqlite3_exec(db, sql, keep_number, &number, NULL))
		fail_msg("%s: %s", sql, sqlite3_errmsg(db));
	sqlite3_close(db);
	return number;
}

char *must_shell(const struct config *config, const char *command)
{
	__autofree char *script = NULL;
	char *output = NULL;
	size_t size = 0;
	FILE *pipe;

	assert_true(asprintf(&script, "set -e; cd '%s'; %s; echo", config->state_dir, command) > 0);
	pipe = popen(script, "r"); /* NOLINT(cert-env33-c): the commands are the tests' own. */
	assert_non_null(pipe);
	assert_true(getdelim(&output, &size, '\0', pipe) > 0);
	assert_int_equal(pclose(pipe), 0);
	return output;
}

struct sums {
	uint64_t count, ns, max_ns;
};

struct printer {
	struct store_reading *reading;
	struct intern keys;
	VEC(struct sums) sums;
	FILE *line;
	char *text;
	size_t size;
};

static void print_row(struct printer *printer, const char *part, uint32_t labels, uint32_t stack)
{
	struct dict *dict = printer->reading->scan.dict;
	size_t depth;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	fputs(part, printer->line);
	for (int label = 0; label < LABEL_COUNT; label++)
		if (dict_labels(dict, labels)->value[label])
			fprintf(printer->line, " %s=%s", label_name(label),
				dict_label(dict, labels, label));
	for (size_t i = depth; i--;) {
		const struct frame *frame = dict_frame(dict, frames[i]);
		const struct object *object = dict_object(dict, frame->object);

		fprintf(printer->line, "%c%s", i + 1 == depth ? ' ' : ';',
			dict_string(dict, dict_frame_name(dict, frames[i])));
		if (object->kind == OBJECT_SOURCE)
			fprintf(printer->line, "(%s %s)", dict_string(dict, object->runtime),
				dict_string(dict, object->path));
		if (frame->symbol && frame->offset != frame->start)
			fprintf(printer->line, "+%#" PRIx64, frame->offset - frame->start);
	}
}

static void add_row(struct printer *printer, uint64_t count, uint64_t ns, uint64_t max_ns)
{
	struct sums *sums;
	int64_t id;

	fflush(printer->line);
	id = intern_add(&printer->keys, printer->text, printer->size);
	rewind(printer->line);
	assert_true(id >= 0);
	if ((size_t)id == printer->sums.count)
		assert_int_equal(vec_push(&printer->sums, (struct sums){ 0 }), 0);
	sums = &printer->sums.items[id];
	*sums = (struct sums){ sums->count + count, sums->ns + ns, MAX(sums->max_ns, max_ns) };
	printer->reading->rows++;
}

static void print_samples(struct printer *printer, const char *part, const struct sample *rows,
			  size_t count)
{
	for (size_t i = 0; i < count; i++) {
		print_row(printer, part, rows[i].labels, rows[i].stack);
		add_row(printer, rows[i].count, rows[i].value, rows[i].max);
	}
}

static void print_timings(struct printer *printer, const char *part, const struct timing *rows,
			  size_t count)
{
	for (size_t i = 0; i < count; i++) {
		print_row(printer, part, rows[i].labels, 0);
		fprintf(printer->line, " bucket %u", rows[i].bucket);
		add_row(printer, rows[i].count, rows[i].sum_ns, rows[i].max_ns);
		if (!rows[i].split_ns)
			continue;
		print_row(printer, "on_cpu", rows[i].labels, 0);
		add_row(printer, rows[i].split_ns, rows[i].on_cpu_ns, 0);
		print_row(printer, "run_queue", rows[i].labels, 0);
		add_row(printer, rows[i].split_ns, rows[i].run_queue_ns, 0);
	}
}

static void print_others(struct printer *printer, const struct interval *interval)
{
	const struct machine *machine = &interval->machine;
	const struct dict *dict = interval->dict;

	vec_foreach(call, &interval->calls) {
		print_row(printer, call->in_flight ? "in_flight" : "call", call->labels,
			  call->stack);
		fprintf(printer->line, " '%s' tid %u at %" PRId64 " ms result %" PRId64,
			dict_string(dict, call->detail), call->tid,
			(call->start_ns - EPOCH_NS) / NS_PER_MS, call->result);
		add_row(printer, 1, call->duration_ns, call->on_cpu_ns);
	}
	vec_foreach(account, &interval->accounts) {
		for (int field = 0; field < ACCOUNT_FIELD_COUNT; field++) {
			bool level = ACCOUNT_LEVELS >> field & 1;

			if (!(account->present >> field & 1))
				continue;
			print_row(printer, "account", account->labels, 0);
			fprintf(printer->line, " field %d", field);
			add_row(printer, level ? 0 : account->value[field], 0,
				level ? account->value[field] : 0);
		}
	}
	vec_foreach(counter, &interval->counters) {
		fprintf(printer->line, "counter %d %s/%s", counter->kind,
			dict_string(dict, counter->topic), dict_string(dict, counter->name));
		add_row(printer, counter->value, 0, 0);
	}
	fprintf(printer->line, "machine %s %s %s %s %u Hz", dict_string(dict, machine->host),
		dict_string(dict, machine->kernel), dict_string(dict, machine->boot_id),
		dict_string(dict, machine->event), machine->frequency);
	add_row(printer, machine->value[MACHINE_BUSY_NS], interval->duration_ns, machine->cpus);
}

static int print_interval(void *data, const struct interval *interval)
{
	struct printer *printer = data;
	struct store_reading *reading = printer->reading;

	assert_true(interval->start_ns < interval->end_ns);
	if (reading->intervals++)
		assert_true(interval->start_ns >= reading->end_ns);
	else
		reading->start_ns = interval->start_ns;
	reading->end_ns = interval->end_ns;
	reading->duration_ns += interval->duration_ns;
	for (int signal = 0; signal < SIGNAL_COUNT; signal++)
		print_samples(printer, signal_name(signal), interval->samples[signal].items,
			      interval->samples[signal].count);
	print_samples(printer, "event", interval->probe_events.items, interval->probe_events.count);
	print_timings(printer, "timing", interval->timings.items, interval->timings.count);
	print_timings(printer, "lock_timing", interval->lock_timings.items,
		      interval->lock_timings.count);
	print_others(printer, interval);
	return 0;
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static char *sorted_text(const struct printer *printer)
{
	__autofree char **lines = calloc(printer->sums.count + 1, sizeof(*lines));
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	assert_true(lines && out);
	for (size_t i = 0; i < printer->sums.count; i++) {
		const struct sums *sums = &printer->sums.items[i];

		assert_true(asprintf(&lines[i], "%s: %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
				     (const char *)intern_data(&printer->keys, i), sums->count,
				     sums->ns, sums->max_ns) > 0);
	}
	qsort(lines, printer->sums.count, sizeof(*lines), compare_lines);
	for (size_t i = 0; i < printer->sums.count; i++) {
		fputs(lines[i], out);
		free(lines[i]);
	}
	fclose(out);
	return text;
}

int try_read(struct store *store, struct scan scan, struct store_reading *ret, struct error *error)
{
	__cleanup(store_reader_closep) struct store_reader *reader = NULL;
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct printer printer = { .reading = ret };
	int r;

	*ret = (struct store_reading){ .scan = scan };
	ret->scan.until_ns = scan.until_ns ?: INT64_MAX;
	ret->scan.dict = dict;
	ret->scan.each = print_interval;
	ret->scan.data = &printer;
	printer.line = open_memstream(&printer.text, &printer.size);
	assert_true(dict && printer.line);
	r = store_reader_open(store, &reader, error);
	if (r == 0)
		r = store_scan(reader, &ret->scan, error);
	ret->text = sorted_text(&printer);
	fclose(printer.line);
	free(printer.text);
	intern_free(&printer.keys);
	vec_free(&printer.sums);
	return r;
}

struct store_reading must_read(struct store *store, struct scan scan)
{
	struct error error = { 0 };
	struct store_reading reading;

	assert_done(try_read(store, scan, &reading, &error), &error);
	return reading;
}

void reading_free(struct store_reading *reading)
{
	free(TAKE(reading->text));
}

void assert_has_line(const struct store_reading *reading, const char *line)
{
	for (const char *at = reading->text; (at = strstr(at, line)); at++)
		if ((at == reading->text || at[-1] == '\n') && at[strlen(line)] == '\n')
			return;
	fail_msg("no line \"%s\" in:\n%.4000s", line, reading->text);
}
