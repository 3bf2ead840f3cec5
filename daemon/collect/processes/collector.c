/* The processes collector: keeps the accounts of processes, and names their commands. */
#include "daemon/collect/processes/collector.h"

#include "daemon/collect/maps.h"
#include "daemon/collect/processes/records.h"
#include "daemon/collect/processes/rows.h"
#include "skel/processes.skel.h"

#define TOPIC "processes"
#define NO_IO "this kernel does not count the bytes that a process reads and writes"
#define USUAL_RING_BYTES (512 * KIB)
#define USUAL_TRACKED 16384
#define USUAL_SUMMED 1024
#define USUAL_IDENTITIES 16384
#define USUAL_BURST 4096
#define USUAL_ROWS_PER_SECOND 50
/* After a script has woken the daemon, the next ones wait this long. */
#define SCRIPT_BATCH_NS (10 * NS_PER_MS)
#define EXIT_PATIENCE_NS (100 * NS_PER_MS)
#define LOOKUP_PATIENCE_NS (500 * NS_PER_MS)

struct processes {
	struct collect *collect;
	struct processes_bpf *bpf;
	struct ring_buffer *ring;
	int timer_fd;
	bool saw_script, counts_io, overflowed;
	struct process_table table;
	struct counter_totals counters;
	int64_t boot_ns;      /* By the wall clock. */
	uint64_t started_ns;  /* Of the collector, since boot. */
	uint64_t interval_ns; /* How much of the open interval has been drained. */
};

static const struct counter_spec counter_specs[PROCESS_COUNTER_COUNT] = {
	[PROCESS_RING_FULL] = { COUNTER_LOSS, TOPIC, "ring full" },
	[PROCESS_COST_NS] = { COUNTER_COST, TOPIC, "" },
};

static int on_record(void *data, void *record, size_t size)
{
	struct processes *processes = data;

	processes->saw_script |= size == sizeof(struct script_record);
	records_apply(&processes->table, record, size);
	return 0;
}

static void read_ring(void *data)
{
	struct processes *processes = data;
	uint32_t *wake = &processes->bpf->bss->settings.wake_for_scripts;

	processes->saw_script = false;
	ring_buffer__consume(processes->ring);
	if (processes->saw_script && *wake) {
		*wake = false;
		timer_set(processes->timer_fd, SCRIPT_BATCH_NS);
	}
}

static void on_timer(void *data)
{
	struct processes *processes = data;

	if (!timer_fired(processes->timer_fd))
		return;
	processes->bpf->bss->settings.wake_for_scripts = true;
	read_ring(processes);
}

static int run_pass(struct processes *processes)
{
	size_t ring_bytes = bpf_map__max_entries(processes->bpf->maps.process_events);
	__autoclose int fd = bpf_iter_create(bpf_link__fd(processes->bpf->links.list_process));
	uint64_t lost = processes->bpf->bss->unlisted;
	char marks[256];
	ssize_t count;

	if (fd < 0)
		return fd;
	read_ring(processes);
	records_begin_pass(&processes->table);
	do {
		count = read(fd, marks,
			     MIN(sizeof(marks), ring_bytes / 4 / sizeof(struct seen_record)));
		if (count < 0 && errno != EAGAIN && errno != EINTR)
			return -errno;
		read_ring(processes);
	} while (count);
	if (lost == processes->bpf->bss->unlisted)
		records_end_pass(&processes->table);
	return 0;
}

static void processes_stop(void *state)
{
	struct processes *processes = state;

	ring_buffer__free(processes->ring);
	processes_bpf__destroy(processes->bpf);
	closep(&processes->timer_fd);
	process_table_free(&processes->table);
	free(processes);
}

static int load(struct processes *processes, struct error *error)
{
	uint64_t wanted = config_scale(collect_config(processes->collect), USUAL_RING_BYTES);
	uint32_t bytes = maps_round_size(wanted, 32 * KIB, 8 * MIB);
	struct process_settings *settings;
	int r;

	processes->bpf = processes_bpf__open_opts(maps_options(processes->collect));
	if (!processes->bpf)
		return -errno;
	bpf_map__set_max_entries(processes->bpf->maps.process_events, bytes);
	settings = &processes->bpf->bss->settings;
	*settings = (struct process_settings){ .wake_bytes = bytes / 8, .wake_for_scripts = true };
	for (size_t i = 0; i < RUNTIME_STEMS_MAX && runtime_program(i); i++)
		settings->runtime_stems[i] = program_stem(runtime_program(i));
	r = maps_load(processes->collect, processes->bpf->skeleton, error);
	if (r < 0)
		return r;
	processes->ring = ring_buffer__new(bpf_map__fd(processes->bpf->maps.process_events),
					   on_record, processes, NULL);
	return processes->ring ? processes_bpf__attach(processes->bpf) : -errno;
}

static int processes_start(struct collect *collect, void **ret_state, struct error *error)
{
	const struct config *config = collect_config(collect);
	struct processes *processes = calloc(1, sizeof(*processes));
	int r;

	if (!processes)
		return -ENOMEM;
	processes->collect = collect;
	processes->counts_io = access("/proc/self/io", F_OK) == 0;
	process_table_init(&processes->table, collect_hooks(collect),
			   (struct process_limits){ config_scale(config, USUAL_TRACKED),
						    config_scale(config, USUAL_SUMMED),
						    config_scale(config, USUAL_IDENTITIES),
						    config_scale(config, USUAL_BURST),
						    config_scale(config, USUAL_ROWS_PER_SECOND) });
	processes->timer_fd = timer_new();
	r = processes->timer_fd < 0 ? processes->timer_fd : load(processes, error);
	processes->table.whole_since_ns = processes->started_ns = clock_ns(CLOCK_BOOTTIME);
	if (r == 0)
		r = run_pass(processes);
	if (r == 0)
		r = collect_watch(collect, processes->timer_fd, on_timer, processes);
	if (r == 0)
		r = collect_watch(collect, ring_buffer__epoll_fd(processes->ring), read_ring,
				  processes);
	if (r < 0)
		processes_stop(processes);
	else
		*ret_state = processes;
	return r;
}

static void report_losses(struct processes *processes, struct interval *interval)
{
	struct process_table *table = &processes->table;

	maps_read_counters(processes->bpf->maps.counters, counter_specs, ARRAY_SIZE(counter_specs),
			   &processes->counters, interval);
	interval_count(interval, COUNTER_LOSS, TOPIC, "too many processes", table->untracked);
	if (table->untracked)
		interval_notice(interval, TOPIC,
				"there were more processes than could be followed; raise `memory`");
	processes->overflowed |= table->untracked > 0;
	if (!processes->counts_io)
		interval_notice(interval, TOPIC, NO_IO);
	if (table->cut_short)
		interval_notice(
			interval, TOPIC,
			"too many processes had ended and were not yet freed, so some lack their last milliseconds of CPU time");
	if (processes->bpf->bss->settings.hooks_off)
		interval_notice(
			interval, TOPIC,
			"starts and exits were not watched, so processes that lived less than an interval are missing");
	table->untracked = table->cut_short = 0;
}

static int processes_drain(void *state, uint32_t side, struct interval *interval)
{
	int64_t now_ns = clock_ns(CLOCK_BOOTTIME), boot_ns = clock_ns(CLOCK_REALTIME) - now_ns;
	struct processes *processes = state;
	int r = run_pass(processes), written;

	/* It changes only when the clock is set. */
	if (llabs(boot_ns - processes->boot_ns) > 10 * NS_PER_MS)
		processes->boot_ns = boot_ns;
	written = rows_write(&processes->table, processes->collect, processes->boot_ns, interval);
	report_losses(processes, interval);
	processes->interval_ns += interval->duration_ns;
	if (!interval->partial) {
		/* A process that is moved into the observed cgroup is often started just before. */
		processes->table.whole_since_ns =
			MAX(processes->started_ns, (uint64_t)MAX(now_ns - 10 * NS_PER_SEC, 0));
		process_table_refill(&processes->table, processes->interval_ns);
		commands_age(&processes->table.commands);
		processes->interval_ns = 0;
	}
	return r < 0 ? r : written;
}

static void processes_label(void *state, struct interval *interval, const struct task_labels *task,
			    const struct call_mark *mark, struct labels *labels)
{
	rows_label(&((struct processes *)state)->table, interval->dict, task, labels);
}

static void processes_finish(void *state, struct interval *interval)
{
	process_table_drained(&((struct processes *)state)->table);
}

static void processes_throttle(void *state, const char *part, uint32_t divisor)
{
	((struct processes *)state)->bpf->bss->settings.hooks_off = !divisor;
}

static void processes_status(void *state, json_t *entry)
{
	const struct processes *processes = state;
	const struct process_table *table = &processes->table;
	size_t count = table->by_pid.count - table->ended_count;

	if (processes->overflowed || processes->counters.total[PROCESS_RING_FULL]) {
		json_put(
			entry, "problem",
			json_string(
				"some processes are missing from 'profctl ps', because there were too many"));
		json_put(entry, "remedy", json_string("raise 'memory' in profd.conf"));
	} else if (!processes->counts_io) {
		json_put(entry, "problem", json_string(NO_IO));
		json_put(entry, "remedy",
			 json_string("boot a kernel built with CONFIG_TASK_IO_ACCOUNTING=y"));
	}
	json_put(entry, "followed", json_integer((json_int_t)count));
	json_put(entry, "summary",
		 json_sprintf("%zu followed, of at most %zu", count, table->limits.tracked));
}

static bool processes_enabled(const struct config *config)
{
	return config->processes.enabled;
}

static bool is_settled(struct collect *collect, struct processes *processes, uint64_t asked_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);
	struct tracked *process;

	COLLECT_LOCKED(collect);
	read_ring(processes);
	/* A zombie is freed only when its parent has waited for it. */
	TAILQ_FOREACH(process, &processes->table.ended, in_ended) {
		uint64_t end_ns = process->start_ns + process->row.lifetime_ns;

		if (!process->freed && end_ns <= asked_ns && end_ns + EXIT_PATIENCE_NS > now_ns)
			return false;
	}
	return !commands_pending(&processes->table.commands) ||
	       asked_ns + LOOKUP_PATIENCE_NS < now_ns;
}

void processes_await_exits(struct collect *collect)
{
	struct processes *processes = collect_state(collect, &processes_collector, NULL);
	uint64_t asked_ns = clock_ns(CLOCK_BOOTTIME);

	while (processes && !is_settled(collect, processes, asked_ns))
		usleep(4000);
}

const struct collector processes_collector = {
	.name = TOPIC,
	.enabled = processes_enabled,
	.start = processes_start,
	.drain = processes_drain,
	.label = processes_label,
	.finish = processes_finish,
	.throttle = processes_throttle,
	.status = processes_status,
	.stop = processes_stop,
};
