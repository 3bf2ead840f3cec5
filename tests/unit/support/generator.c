/* The programs exist only as hashes: of a function for its name, and of a call site for its callee.
 */
#include "tests/unit/support/generator.h"

#include <inttypes.h>
#include <math.h>

#include "daemon/model/blockers.h"
#include "daemon/model/memory.h"
#include "include/bpf/buckets.h"
#include "lib/hash.h"

#define CALL_SITES 8
#define FUNCTION_BYTES 1024
#define PROCESS_NS (2 * NS_PER_SEC)
#define PROBES 24
#define MAKE_PID 90
#define RESTING_PROCESSES 100
/* At 99 Hz, the most that the collector takes of new processes: 20 a second on each CPU. */
#define SAMPLES_FOR_A_PAGE 5

struct program {
	const char *name, *comm;
	enum object_kind kind;
	uint32_t functions;
	uint32_t trunk, depth; /* Frames that hardly vary, and the most that follow them. */
};

enum {
	COMPILER,
	ASSEMBLER,
	SERVICE,
	LIBC,
	KERNEL,
	PROGRAM_COUNT
};

static const struct program programs[PROGRAM_COUNT] = {
	[COMPILER] = { "cc1", "cc1", OBJECT_FILE, 20000, 12, 28 },
	[ASSEMBLER] = { "as", "as", OBJECT_FILE, 800, 5, 8 },
	[SERVICE] = { "server", "server", OBJECT_FILE, 2000, 8, 12 },
	[LIBC] = { "libc.so.6", NULL, OBJECT_FILE, 120, 0, 2 },
	[KERNEL] = { "[kernel]", NULL, OBJECT_KERNEL, 2500, 3, 10 },
};

/* What the interval's dictionary has of a function so far. */
struct function {
	uint32_t symbol, call_frames[CALL_SITES];
};

struct maker {
	const struct generator *generator;
	struct interval *interval;
	struct dict *dict;
	uint64_t state;
	uint32_t objects[PROGRAM_COUNT];
	struct function *functions[PROGRAM_COUNT];
	uint32_t frames[128]; /* A stack grows down from the end. */
	size_t depth;
};

static uint64_t draw(struct maker *maker, uint64_t bound)
{
	return hash_u64(maker->state += UINT64_C(0x9e3779b97f4a7c15)) % bound;
}

/* Zipf's law: a number's chance is about the inverse of its size. */
static uint32_t zipf(uint64_t hash, uint32_t bound)
{
	return (uint32_t)pow(bound + 1, (double)(hash % 1000003) / 1000003) - 1;
}

static uint32_t name_function(struct dict *dict, uint64_t hash)
{
	static const char *const words[] = {
		"tree",	  "gimple", "expand", "fold",	"build",  "lookup", "insn",  "walk",
		"bitmap", "range",  "vector", "alloc",	"parse",  "decl",   "type",  "cost",
		"block",  "loop",   "update", "verify", "reload", "alias",  "merge", "operand",
		"hash",	  "table",  "value",  "const",	"binary", "stmt",   "chain", "register",
	};

	return dict_add_format(dict, "%s_%s_%s_%s_%" PRIx64, words[hash & 31],
			       words[hash >> 5 & 31], words[hash >> 10 & 31],
			       words[hash >> 15 & 31], hash >> 48);
}

static uint32_t add_frame(struct maker *maker, int program, uint32_t function, uint32_t offset)
{
	uint32_t *symbol = &maker->functions[program][function].symbol;
	uint64_t start = (uint64_t)(function + 1) * FUNCTION_BYTES;

	if (!*symbol)
		*symbol = name_function(maker->dict, hash_u64(start + (uint64_t)program));
	return dict_add_frame(maker->dict,
			      &(struct frame){ maker->objects[program], *symbol,
					       .offset = start + offset, .start = start });
}

static void push(struct maker *maker, uint32_t frame)
{
	maker->frames[ARRAY_SIZE(maker->frames) - ++maker->depth] = frame;
}

/* Goes into a program, and stops at a leaf or, with `calls_on`, at a call into another. */
static void walk(struct maker *maker, int index, bool calls_on)
{
	const struct program *program = &programs[index];
	uint32_t depth = program->trunk + program->depth / 3 +
			 (uint32_t)draw(maker, program->depth * 2 / 3 + 1);
	uint32_t function = program->functions - 1;

	for (uint32_t level = 0; level < depth; level++) {
		/* Most time goes through a function's first call site; near the root, nearly all.
		 */
		uint32_t site = draw(maker, level < program->trunk ? 24 : 4)
					? 0
					: (uint32_t)draw(maker, CALL_SITES);
		uint64_t hash = hash_u64(((uint64_t)function * CALL_SITES + site) * 64 + level / 4);
		uint32_t *frame = &maker->functions[index][function].call_frames[site];

		if (!*frame)
			*frame = add_frame(maker, index, function,
					   4 + site * 113 + (uint32_t)(hash_u64(function) % 100));
		push(maker, *frame);
		function = hash & 1 ? zipf(hash >> 1, program->functions)
				    : (uint32_t)((hash >> 1) % program->functions);
	}
	push(maker,
	     add_frame(maker, index, function,
		       calls_on ? 20 : 4 * zipf(draw(maker, UINT32_MAX), FUNCTION_BYTES / 4)));
}

static uint32_t make_stack(struct maker *maker, int program, bool in_kernel)
{
	bool in_libc = in_kernel || !draw(maker, 10);

	maker->depth = 0;
	walk(maker, program, in_libc);
	if (in_libc)
		walk(maker, LIBC, in_kernel);
	if (in_kernel)
		walk(maker, KERNEL, false);
	return dict_add_stack(maker->dict, maker->frames + ARRAY_SIZE(maker->frames) - maker->depth,
			      maker->depth);
}

/* The same few stacks in every interval, as of threads that wait. */
static uint32_t usual_stack(struct maker *maker, uint64_t number)
{
	uint64_t state = maker->state;
	uint32_t stack;

	maker->state = number << 32;
	stack = make_stack(maker, SERVICE, true);
	maker->state = state;
	return stack;
}

static struct labels process_labels(struct maker *maker, int program, uint64_t pid, uint32_t cgroup)
{
	struct dict *dict = maker->dict;
	struct labels labels = { 0 };

	labels.value[LABEL_PID] = dict_add_format(dict, "%" PRIu64, pid);
	labels.value[LABEL_COMM] = dict_add_string(dict, programs[program].comm);
	labels.value[LABEL_THREAD] = labels.value[LABEL_COMM];
	labels.value[LABEL_UID] = dict_add_string(dict, program == SERVICE ? "33" : "1000");
	labels.value[LABEL_CGROUP] = dict_add_format(dict, "/system.slice/job-%u.service", cgroup);
	labels.value[LABEL_UNIT] = dict_add_format(dict, "job-%u.service", cgroup);
	if (maker->generator->every_table) {
		labels.value[LABEL_TID] = labels.value[LABEL_PID];
		labels.value[LABEL_COMMAND] = labels.value[LABEL_COMM];
		labels.value[LABEL_PARENT] =
			dict_add_string(dict, program == SERVICE ? "systemd" : "make");
		labels.value[LABEL_PPID] =
			dict_add_format(dict, "%d", program == SERVICE ? 1 : MAKE_PID);
	}
	return labels;
}

static uint32_t with_label(struct maker *maker, struct labels labels, enum label label,
			   const char *text)
{
	labels.value[label] = dict_add_string(maker->dict, text);
	return dict_add_labels(maker->dict, &labels);
}

/* A lifetime of 0 is that of a process which lives on. */
static void add_process(struct maker *maker, struct labels labels, uint64_t cpu_ns,
			uint64_t lifetime_ns)
{
	struct interval *it = maker->interval;
	struct process row = {
		.pid = (uint32_t)atoi(dict_string(it->dict, labels.value[LABEL_PID])),
		.parent_pid = (uint32_t)atoi(dict_string(it->dict, labels.value[LABEL_PPID])),
		.started_ns = lifetime_ns ? it->start_ns + (int64_t)draw(maker, it->duration_ns)
					  : NS_PER_DAY,
		.lifetime_ns = lifetime_ns,
	};

	for (int label = 0; label < LABEL_COUNT; label++)
		if (!(PROCESS_LABELS & LABEL_BIT(label)))
			labels.value[label] = 0;
	row.labels = dict_add_labels(it->dict, &labels);
	row.serial = (uint32_t)(row.started_ns / (10 * NS_PER_MS));
	row.grown_bytes = 4096 * (int64_t)draw(maker, cpu_ns / 50000 + 1);
	row.value[PROCESS_CPU_NS] = cpu_ns;
	row.value[PROCESS_KERNEL_NS] = draw(maker, cpu_ns / 5 + 1);
	row.value[PROCESS_WRITTEN_BYTES] = 4096 * draw(maker, cpu_ns / 10000000 + 1);
	row.value[PROCESS_MINOR_FAULTS] = draw(maker, cpu_ns / 20000 + 1);
	row.value[PROCESS_PEAK_RSS_BYTES] = 4096 * (1000 + hash_u64(row.pid) % 50000);
	row.value[PROCESS_EXITS] = lifetime_ns > 0;
	if (!lifetime_ns) {
		row.value[PROCESS_ANON_BYTES] = row.value[PROCESS_PEAK_RSS_BYTES] / 2;
		row.value[PROCESS_FILE_BYTES] = row.value[PROCESS_PEAK_RSS_BYTES] / 4;
		row.value[PROCESS_THREADS] = 4;
	}
	it->dict->failed |= vec_push(&it->processes, row) < 0;
}

/* The account of a process that had a CPU for a while, and the pages that it held when it ended. */
static void add_short_process(struct maker *maker, int program, struct labels labels)
{
	uint64_t ns = PROCESS_NS * (program == COMPILER ? 16 : 1) / 20;
	struct interval *it = maker->interval;
	uint32_t gained, ended;

	ns += draw(maker, PROCESS_NS / 10);
	add_process(maker, labels, ns, ns + draw(maker, ns / 10));
	labels.value[LABEL_TYPE] = dict_add_string(it->dict, MEMORY_PRIVATE);
	gained = dict_add_labels(it->dict, &labels);
	ended = with_label(maker, labels, LABEL_STATE, memory_row_states[MEMORY_ENDED]);
	for (uint64_t i = ns * maker->generator->frequency / NS_PER_SEC / SAMPLES_FOR_A_PAGE; i;
	     i--) {
		struct sample page = { gained, make_stack(maker, program, false), 1,
				       .value = 256 * KIB << draw(maker, 3) };

		it->dict->failed |= vec_push(&it->samples[SIGNAL_MEMORY], page) < 0;
		page.labels = ended;
		it->dict->failed |= vec_push(&it->samples[SIGNAL_MEMORY], page) < 0;
	}
}

static void add_cpu_samples(struct maker *maker, uint32_t cpu)
{
	const struct generator *generator = maker->generator;
	int64_t period = NS_PER_SEC / generator->frequency, start = maker->interval->start_ns;
	uint64_t running = UINT64_MAX;
	uint32_t user = 0, kernel = 0;
	int program = COMPILER;

	for (int64_t now = (start / period + 1) * period; now <= maker->interval->end_ns;
	     now += period) {
		/* In each turn the compiler runs, then the assembler, then a service. */
		int64_t clock = now + cpu * PROCESS_NS / generator->cpus, into = clock % PROCESS_NS;
		int next = into < PROCESS_NS * 17 / 20	 ? COMPILER
			   : into < PROCESS_NS * 19 / 20 ? ASSEMBLER
							 : SERVICE;
		uint64_t turn = (uint64_t)(clock / PROCESS_NS) * generator->cpus + cpu;
		bool in_kernel = !draw(maker, 10);

		if (running != turn * 3 + (uint64_t)next) {
			uint32_t cgroup = (uint32_t)(hash_u64(turn) % generator->cgroups);
			bool begins = running != UINT64_MAX;
			struct labels labels;

			program = next;
			running = turn * 3 + (uint64_t)next;
			labels = process_labels(maker, program,
						program == SERVICE ? 100 + cgroup
								   : 100000 + running % 4000000,
						cgroup);
			user = with_label(maker, labels, LABEL_CONTEXT, "user");
			kernel = with_label(maker, labels, LABEL_CONTEXT, "kernel");
			if (generator->every_table && begins && program != SERVICE)
				add_short_process(maker, program, labels);
		}
		maker->dict->failed |=
			vec_push(&maker->interval->samples[SIGNAL_CPU],
				 (struct sample){ in_kernel ? kernel : user,
						  make_stack(maker, program, in_kernel), 1,
						  (uint64_t)period, 0 }) < 0;
	}
}

static struct timing make_timing(struct maker *maker, uint32_t labels, uint64_t typical_ns)
{
	uint64_t ns = typical_ns + draw(maker, typical_ns << draw(maker, 4)),
		 count = 1 + draw(maker, 5);

	return (struct timing){ labels, bucket_of(ns), count,		ns * count,
				ns,	ns * count,    ns * count / 10, draw(maker, 1000) };
}

static void add_service(struct maker *maker, uint32_t cgroup)
{
	struct labels labels = process_labels(maker, SERVICE, 100 + cgroup, cgroup), own = { 0 };
	struct interval *it = maker->interval;
	uint32_t asleep = with_label(maker, labels, LABEL_STATE, "sleeping");
	uint32_t locked =
		with_label(maker, labels, LABEL_LOCK, cgroup % 2 ? "mmap_lock" : "zone_lock");
	uint32_t called =
		with_label(maker, labels, LABEL_PROBE, cgroup % 2 ? "ext4_sync_file" : "block_io");
	struct account account = { .present = (1U << ACCOUNT_CACHE_BYTES) - 1 };
	struct timing wait = make_timing(maker, locked, 2000), call = { 0 };
	int r = 0;

	for (uint32_t thread = 0; thread < 4; thread++)
		r |= vec_push(&it->samples[SIGNAL_WAITS],
			      (struct sample){ asleep, usual_stack(maker, (cgroup + thread) % 64),
					       it->duration_ns * 9 / NS_PER_SEC + 1,
					       it->duration_ns, 0 });
	r |= vec_push(&it->samples[SIGNAL_LOCKS],
		      (struct sample){ locked, usual_stack(maker, 64 + draw(maker, 16)), wait.count,
				       wait.sum_ns, wait.max_ns });
	r |= vec_push(&it->lock_timings, wait);
	for (int i = 0; i < 8; i++) {
		call = make_timing(maker, called, 300 * NS_PER_US);
		r |= vec_push(&it->timings, call);
	}
	if (cgroup < 16)
		r |= vec_push(&it->calls,
			      (struct call){ .labels = called,
					     .stack = usual_stack(maker, 80 + cgroup % 2),
					     .tid = 100 + cgroup,
					     .start_ns = it->start_ns +
							 (int64_t)draw(maker, it->duration_ns),
					     .duration_ns = call.max_ns,
					     .has_result = true });
	own.value[LABEL_CGROUP] = labels.value[LABEL_CGROUP];
	own.value[LABEL_UNIT] = labels.value[LABEL_UNIT];
	account.labels = dict_add_labels(maker->dict, &own);
	for (int field = 0; field < ACCOUNT_CACHE_BYTES; field++)
		account.value[field] = 1000 * draw(maker, it->duration_ns / 1000 + 1);
	maker->dict->failed |= r || vec_push(&it->accounts, account) < 0;
}

static void add_machine(struct maker *maker)
{
	const struct generator *generator = maker->generator;
	struct interval *it = maker->interval;

	it->machine = (struct machine){
		.host = dict_add_string(it->dict, "builder"),
		.kernel = dict_add_string(it->dict, "6.12.0"),
		.boot_id = dict_add_format(it->dict, "boot-%u", generator->boot),
		.event = dict_add_string(it->dict, "cpu-clock"),
		.frequency = generator->frequency,
		.cpus = generator->cpus,
		.value[MACHINE_BUSY_NS] = it->duration_ns * generator->cpus,
	};
	interval_count(it, COUNTER_TALLY, "stacks", "complete", it->samples[SIGNAL_CPU].count);
	interval_count(it, COUNTER_LOSS, "cpu", "map_full", draw(maker, 50) == 0);
	for (int probe = 0; probe < PROBES; probe++) {
		const char *name =
			dict_string(it->dict, name_function(it->dict, hash_u64(probe + 1)));

		interval_count(it, COUNTER_PROBE,
			       probe > 1 ? name
			       : probe	 ? "block_io"
					 : "ext4_sync_file",
			       "watched_ns", it->duration_ns);
		interval_count(it, COUNTER_COST, "latency", name, draw(maker, 100000));
	}
}

/* The service waits for the one before it. */
static void add_blocked_service(struct maker *maker, uint32_t cgroup)
{
	struct labels labels = process_labels(maker, SERVICE, 100 + cgroup, cgroup);
	struct interval *it = maker->interval;
	struct sample wait = { .stack = usual_stack(maker, 96 + draw(maker, 16)),
			       .count = 1 + draw(maker, 9) };

	add_process(maker, labels, draw(maker, it->duration_ns / 10), 0);
	labels.value[LABEL_CAUSE] = dict_add_string(it->dict, "futex");
	labels.value[LABEL_BLOCKER] = labels.value[LABEL_COMM];
	labels.value[LABEL_BLOCKER_PID] = dict_add_format(it->dict, "%u", 99 + cgroup);
	labels.value[LABEL_BLOCKER_STATE] = dict_add_string(it->dict, BLOCKER_RUNNING);
	wait.labels =
		with_label(maker, labels, LABEL_BLOCKER_KIND, blocker_kind_name(BLOCKER_THREAD));
	wait.value = wait.count * NS_PER_SEC / 9;
	it->dict->failed |= vec_push(&it->samples[SIGNAL_BLOCKERS], wait) < 0;
}

/* The machine's figures are noise, which takes more room than real ones. */
static void add_other_tables(struct maker *maker)
{
	static const char *const devices[DEVICE_KIND_COUNT] = { "nvme", "/mnt/", "eth" };
	struct interval *it = maker->interval;
	struct event mark = { .time_ns = it->start_ns, .count = 1, .last_ns = it->start_ns };

	for (uint32_t cgroup = 0; cgroup < maker->generator->cgroups; cgroup++)
		add_blocked_service(maker, cgroup);
	for (uint32_t i = 0; i < RESTING_PROCESSES; i++)
		add_process(maker, process_labels(maker, SERVICE, 50000 + i, 0),
			    i % 4 ? 0 : draw(maker, NS_PER_MS), 0);
	it->machine.present = FIELD_BIT(MACHINE_FIELD_COUNT) - 1;
	for (int field = MACHINE_BUSY_NS + 1; field < MACHINE_FIELD_COUNT; field++)
		it->machine.value[field] = draw(maker, NS_PER_SEC / 100);
	for (int i = 0; i < 4 * DEVICE_KIND_COUNT; i++) {
		struct device device = { .name = dict_add_format(it->dict, "%s%d", devices[i / 4],
								 i % 4) };

		for (unsigned int field = 0; field < device_readings[i / 4].count; field++)
			device.value[field] = draw(maker, 1000000);
		it->dict->failed |= vec_push(&it->devices[i / 4], device) < 0;
	}
	if (draw(maker, 360) == 0) {
		mark.detail = dict_add_string(it->dict, "deploy");
		it->dict->failed |= vec_push(&it->events, mark) < 0;
	}
}

static void add_rows(struct maker *maker)
{
	for (int i = 0; i < PROGRAM_COUNT; i++)
		maker->objects[i] = dict_add_object(
			maker->dict,
			&(struct object){ .key = dict_add_format(maker->dict, "generated:%s",
								 programs[i].name),
					  .name = dict_add_string(maker->dict, programs[i].name),
					  .kind = programs[i].kind });
	for (uint32_t cpu = 0; cpu < maker->generator->cpus; cpu++)
		add_cpu_samples(maker, cpu);
	for (uint32_t cgroup = 0; cgroup < maker->generator->cgroups; cgroup++)
		add_service(maker, cgroup);
	add_machine(maker);
	if (maker->generator->every_table)
		add_other_tables(maker);
}

struct interval *generate_interval(struct generator *generator)
{
	__cleanup(interval_freep) struct interval *interval = interval_new();
	struct maker maker = { .generator = generator, .interval = interval };
	__autofree struct function *known = NULL;
	size_t functions = 0;

	for (int i = 0; i < PROGRAM_COUNT; i++)
		functions += programs[i].functions;
	known = calloc(functions, sizeof(*known));
	if (!interval || !known)
		return NULL;
	for (int i = 0; i < PROGRAM_COUNT; i++)
		maker.functions[i] = i ? maker.functions[i - 1] + programs[i - 1].functions : known;
	maker.dict = interval->dict;
	maker.state = hash_u64(generator->seed ^ hash_u64((uint64_t)generator->next_ns));
	interval->start_ns = generator->next_ns;
	interval->end_ns = generator->next_ns += generator->interval_ns;
	interval->duration_ns = (uint64_t)generator->interval_ns;
	add_rows(&maker);
	return interval->dict->failed ? NULL : TAKE(interval);
}
