/* profctl locks: contended kernel locks, and futexes. */
#include "cli/cmdline/cli.h"
#include "cli/cmdline/query_options.h"
#include "cli/render/keys.h"

#define USUAL_KEYS "lock,type,caller"
#define FRAMES_SHOWN 8
#define FRAME_INDENT 10
#define BAR_WIDTH 40

static const struct option_spec options[] = {
	{ "by", 'b', "KEY,...",
	  .help = "group by these keys (default: " USUAL_KEYS
		  "): lock, class, type, caller, owner, "
		  "comm, command, parent, thread, pid, tid, uid, cgroup, unit, container, context, during",
	  .choices =
		  "lock class type caller owner comm command parent thread pid tid uid cgroup unit container "
		  "context during runtime",
	  .list = true },
	{ "user", 0, NULL, .help = "show the locks inside programs, with the stacks that waited" },
	{ "kernel", 'k', NULL, .help = "show kernel locks (the default)" },
	{ "histogram", 0, NULL, .help = "also show how long the single waits took" },
	{ "lock", 0, "GLOB", .help = "only this lock" },
	{ "class", 0, "GLOB", .help = "only locks of this class: mmap_lock, 'dentry.*'" },
	{ "type", 0, "GLOB", .help = "only locks of this type: spinlock, mutex, 'rwsem*'" },
	{ "caller", 0, "GLOB", .help = "only waits from this place: 'pipe_write+*'" },
	{ "owner", 0, "GLOB", .help = "only waits for a lock that this thread held: 'rsync*'" },
	{ 0 },
};

static const char *const own_labels[] = { "lock", "class", "type", "caller", "owner", NULL };

static void describe_stack(struct table *table, const json_t *frames)
{
	size_t depth = json_array_size(frames);

	for (size_t i = 0; i < MIN(depth, FRAMES_SHOWN); i++)
		table_detail(table, STYLE_DIM, "%*s%s", FRAME_INDENT, "",
			     json_string_value(json_array_get(frames, depth - 1 - i)) ?: "");
	if (depth > FRAMES_SHOWN)
		table_detail(table, STYLE_DIM, "%*s... %zu more", FRAME_INDENT, "",
			     depth - FRAMES_SHOWN);
}

static void describe_rows(struct page *page, const json_t *keys, bool user)
{
	const json_t *rows = json_object_get(page->json, "rows");
	struct table *table = page_table(page);
	json_t *row;
	size_t i;

	table_column(table, "Share", COLUMN_RIGHT);
	table_column(table, "Wait", COLUMN_RIGHT);
	table_column(table, user ? "Samples" : "Count", COLUMN_RIGHT);
	if (!user) {
		table_column(table, "Mean", COLUMN_RIGHT);
		table_column(table, "Max", COLUMN_RIGHT);
	}
	table_key_columns(table, keys);
	json_array_foreach(rows, i, row) {
		table_row(table, row);
		table_percent(table, 100 * json_double(row, "wait_ns") /
					     MAX(json_double(page->json, "wait_ns"), 1));
		table_duration(table, json_u64(row, "wait_ns"));
		table_count(table, json_u64(row, "count"));
		if (!user) {
			table_duration(table,
				       json_u64(row, "wait_ns") / MAX(json_u64(row, "count"), 1));
			table_duration(table, json_u64(row, "max_ns"));
		}
		table_key_cells(table, keys, row);
		describe_stack(table, json_object_get(row, "frames"));
	}
	page_note_limit(page, json_array_size(rows), json_u64(page->json, "row_count"));
}

static void describe_histogram(struct page *page, const json_t *buckets)
{
	struct table *table;
	double most = 1;
	json_t *bucket;
	size_t i;

	page_blank(page);
	table = page_table(page);
	table_column(table, "Under", COLUMN_RIGHT);
	table_column(table, "Count", COLUMN_RIGHT);
	table_column(table, "", COLUMN_LEFT);
	json_array_foreach(buckets, i, bucket)
		most = MAX(most, json_double(bucket, "count"));
	json_array_foreach(buckets, i, bucket) {
		table_row(table, NULL);
		table_duration(table, json_u64(bucket, "le_ns") + 1);
		table_count(table, json_u64(bucket, "count"));
		table_cell(table, STYLE_PLAIN, "%s",
			   page_bar(page, json_double(bucket, "count") / most, BAR_WIDTH).text);
	}
}

static int locks_view(struct cli *cli, struct page *page, struct error *error)
{
	json_auto_t *keys = cli_list(cli, "by", USUAL_KEYS);
	bool user = cli_flag(cli, "user"), histogram = cli_flag(cli, "histogram");
	const json_t *reply;
	int r;

	if (user && cli_flag(cli, "kernel"))
		return error_set(error, -EINVAL, "give --user or --kernel, not both");
	/* Here --kernel and --user choose the kind of lock, and do not filter. */
	json_object_del(cli->query, "user");
	json_object_del(cli->query, "kernel");
	r = keys ? query_from_own_labels(cli, own_labels, page) : -ENOMEM;
	if (r == 0)
		r = cli_query(cli, "io.profd.locks.List",
			      json_pack("{sO* sb sb}", "by", cli_value(cli, "by") ? keys : NULL,
					"user", user, "histogram", histogram),
			      &page->json, error);
	if (r < 0 ||
	    !page_header(page, "Contended %s", user ? "locks in programs" : "kernel locks"))
		return r;
	reply = page->json;
	page_line(page, STYLE_PLAIN, "%s %s, %s in all: on average %s threads were waiting.",
		  format_count(json_u64(reply, "count")).text, user ? "samples" : "waits",
		  format_duration(json_u64(reply, "wait_ns")).text,
		  format_rate(json_double(reply, "wait_ns") /
			      MAX(json_double(reply, "observed_ns"), 1))
			  .text);
	page_blank(page);
	keys_add_container(keys, json_object_get(page->json, "rows"));
	describe_rows(page, keys, user);
	if (histogram)
		describe_histogram(page, json_object_get(reply, "buckets"));
	return 0;
}

const struct command locks_command = {
	.name = "locks",
	.summary = "Show which locks were contended, and who waited",
	.help = "A lock is one instance, such as \"mmap_lock of make[812]\" or "
		"\"dentry.d_lock#5e1f03aa\"; its class is the name without the process or the id. "
		"CLASS#other stands for the rest of a class, past the number of locks that are told "
		"apart. The caller is the function that asked for the lock, with its source line "
		"if the kernel's debug file is installed. The owner is the thread that held a mutex "
		"or rwsem when the wait began.\n\n"
		"Not seen: hold times, since the kernel reports only waits; a spinlock's first "
		"waiter, which spins without being reported (except under a hypervisor's paravirtual "
		"spinlocks); and a wait that has not ended, which `profctl waits` shows.\n\n"
		"--user shows mutexes, condition variables, Java monitors, Python's GIL and database "
		"locks, from the samples that `profctl waits` shows.\n\n"
		"For whole stacks, give --signal locks to top, callers or dump.",
	.examples = "profctl locks\n"
		    "profctl locks --by class,type --since 1h\n"
		    "# Who held a process's mmap_lock, and how long the waits were\n"
		    "profctl locks --class mmap_lock --by lock,owner --histogram\n"
		    "profctl locks --user --unit postgresql",
	.options = options,
	.groups = OPTIONS_WINDOW | OPTIONS_WHO | OPTIONS_JSON | OPTIONS_FILE | OPTIONS_LIMIT,
	.default_limit = 20,
	.view = locks_view,
};
