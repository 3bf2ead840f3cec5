/* The waits collector: loads the task iterator, and turns what it finds into samples. */
#include "daemon/collect/waits/collector.h"

#include "daemon/collect/stacks/stacks.h"
#include "daemon/collect/waits/system_calls.h"
#include "include/bpf/stack.h"
#include "lib/log.h"
#include "lib/u64map.h"
#include "lib/units.h"
#include "skel/waits.skel.h"

#define TOPIC "waits"
#define USUAL_MAX_RECORDS 32768
#define USUAL_MAX_STORED 16384
#define STORED_THREAD_BYTES 512 /* About; the kernel does not report task storage. */

struct waits {
	struct collect *collect;
	struct stacks *stacks;
	struct waits_bpf *program;
	struct sampler *sampler;
	uint32_t factor; /* Of the rate, during an incident. */
	uint32_t divisor;

	struct u64map held_stacks; /* The ids that sleeping threads may still be keeping. */
	uint32_t runtime_files;	   /* How many were known when those were last captured anew. */
};

static bool is_enabled(const struct config *config)
{
	return config->waits.enabled;
}

static struct sampler_settings settings_of(const struct waits *waits)
{
	const struct config *config = collect_config(waits->collect);

	return (struct sampler_settings){
		.frequency =
			is_enabled(config) ? config->waits.frequency * MAX(waits->factor, 1) : 0,
		.divisor = waits->divisor,
		.max_records = config_scale(config, USUAL_MAX_RECORDS),
		.max_stored = config_scale(config, USUAL_MAX_STORED),
	};
}

static void stop(void *state)
{
	struct waits *waits = state;

	if (!waits->sampler || sampler_stop(waits->sampler))
		waits_bpf__destroy(waits->program);
	else
		log_warning("waits: a pass is stuck on some process's memory; leaving it behind");
	u64map_free(&waits->held_stacks);
	free(waits);
}

DEFINE_CLEANUP(struct waits *, stop)

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	__cleanup(stopp) struct waits *waits = malloc(sizeof(*waits));
	struct sampler_settings settings;
	int r;

	if (!waits)
		return -ENOMEM;
	*waits = (struct waits){ .collect = collect, .divisor = 1 };
	waits->stacks = collect_state(collect, &stacks_collector, error);
	if (!waits->stacks)
		return -ENOTSUP;
	waits->program = waits_bpf__open_opts(maps_options(collect));
	if (!waits->program)
		return -ENOMEM;
	describe_system_calls(waits->program->rodata->system_call_kinds);
	if (collect_config(collect)->blockers.enabled) {
		bpf_map__set_max_entries(waits->program->maps.shared_wake_marks, WAKE_MARKS);
		waits->program->rodata->mark_mask = WAKE_MARKS - 1;
	}
	r = maps_load(collect, waits->program->skeleton, error);
	if (r < 0)
		return r;
	r = waits_bpf__attach(waits->program);
	if (r < 0)
		return error_set(error, r, "cannot attach the task iterator: %s", strerror(-r));
	settings = settings_of(waits);
	r = sampler_start(collect, bpf_link__fd(waits->program->links.sample_thread),
			  &waits->program->bss->pass, &settings, &waits->sampler);
	if (r == 0)
		*ret_state = TAKE(waits);
	return r;
}

static uint32_t futex_word(struct dict *dict, const struct wait_record *record)
{
	struct object file = { .kind = OBJECT_FILE };

	if (!record->futex_code)
		return 0;
	file.key = dict_add_format(dict, RAW_CODE_KEY, (uint64_t)record->futex_code);
	return dict_add_frame(dict, &(struct frame){ .object = dict_add_object(dict, &file),
						     .offset = record->futex_offset });
}

void waits_observe(struct waits *waits, const struct pass_observer *observer)
{
	sampler_observe(waits->sampler, observer);
}

void waits_convert(struct waits *waits, struct interval *interval, const struct wait_record *record,
		   struct sample *ret_sample, struct raw_wait *ret_raw)
{
	bool known = true;

	*ret_sample = (struct sample){
		.labels = collect_label_set(waits->collect, interval, &record->task, &record->mark),
		.stack = stacks_resolve(waits->stacks, interval, record->stack, &known),
	};
	*ret_raw = (struct raw_wait){
		.facts = record->facts,
		.futex_word = futex_word(interval->dict, record),
		.futex_address = record->futex_address,
		.site = wait_site(record),
	};
	if (!known && record->stack != STACK_ID_LOST)
		sampler_forget_stacks(waits->sampler);
}

static int add_samples(struct waits *waits, const struct wait_table *table,
		       struct interval *interval)
{
	for (size_t i = 0; i < table->totals.count; i++) {
		const struct wait_record *record = intern_data(&table->records, i);
		struct sample sample;
		struct raw_wait raw;

		waits_convert(waits, interval, record, &sample, &raw);
		sample.count = table->totals.items[i].count;
		sample.value = table->totals.items[i].ns;
		raw.sample = interval->samples[SIGNAL_WAITS].count;
		raw.first_ns = table->totals.items[i].first_ns;
		raw.last_ns = table->totals.items[i].last_ns;
		if (vec_push(&interval->samples[SIGNAL_WAITS], sample) < 0 ||
		    vec_push(&interval->raw_waits, raw) < 0 ||
		    !u64map_slot(&waits->held_stacks, record->stack))
			return -ENOMEM;
	}
	return 0;
}

static int drain(void *state, uint32_t side, struct interval *interval)
{
	__cleanup(wait_table_free) struct wait_table table = { 0 };
	struct waits *waits = state;

	sampler_drain(waits->sampler, &table);
	if (waits->runtime_files != stacks_runtime_files(waits->stacks))
		sampler_forget_stacks(waits->sampler);
	waits->runtime_files = stacks_runtime_files(waits->stacks);
	/* A whole pass names every id that is still held. Without one, none may be forgotten. */
	if (table.passes)
		u64map_free(&waits->held_stacks);
	u64map_foreach(held, &waits->held_stacks)
		stacks_keep(waits->stacks, held->key);

	interval_count(interval, COUNTER_COST, TOPIC, "", table.cost_ns);
	interval_count(interval, COUNTER_TALLY, TOPIC, "passes", table.passes);
	interval_count(interval, COUNTER_LOSS, TOPIC, "passes_missed", table.missed);
	interval_count(interval, COUNTER_LOSS, TOPIC, "passes_failed", table.failed);
	interval_count(interval, COUNTER_LOSS, TOPIC, "table_full", table.dropped);
	if (table.stuck)
		interval_notice(
			interval, TOPIC,
			"the sampling of waits was held up by a process whose memory did not answer");
	return add_samples(waits, &table, interval);
}

static void reconfigure(void *state)
{
	struct waits *waits = state;
	struct sampler_settings settings = settings_of(waits);

	sampler_adjust(waits->sampler, &settings);
}

static void throttle(void *state, const char *part, uint32_t divisor)
{
	struct waits *waits = state;

	waits->divisor = divisor;
	reconfigure(waits);
}

static void boost(void *state, uint32_t factor)
{
	struct waits *waits = state;

	if (factor == MAX(waits->factor, 1))
		return;
	waits->factor = factor;
	reconfigure(waits);
}

static void status(void *state, json_t *entry)
{
	struct waits *waits = state;
	struct sampler_figures figures = sampler_figures(waits->sampler);

	json_put(entry, "rate", json_real(figures.rate));
	json_put(entry, "threads", json_integer(figures.threads));
	json_put(entry, "other_map_bytes",
		 json_integer((json_int_t)figures.stored * STORED_THREAD_BYTES));
	json_put(entry, "summary",
		 json_sprintf("%s threads at %.3g Hz", format_count(figures.threads).text,
			      figures.rate));
}

static int reload(void *state, struct error *error)
{
	const struct waits *waits = state;
	struct waits_bpf *bpf = waits->program;
	int r = loader_reload(waits->collect->loader, bpf->skeleton, error);

	if (r == 0)
		r = bpf_link__update_program(bpf->links.sample_thread, bpf->progs.sample_thread);
	sampler_forget_stacks(waits->sampler);
	return r;
}

const struct collector waits_collector = {
	.name = TOPIC,
	.enabled = is_enabled,
	.start = start,
	.drain = drain,
	.reconfigure = reconfigure,
	.reload = reload,
	.throttle = throttle,
	.boost = boost,
	.status = status,
	.stop = stop,
};
