/* The waits collector: loads the task iterator, and turns each harvest into samples. */
#include "daemon/collect/stacks/stacks.h"
#include "daemon/collect/waits/sampler.h"
#include "daemon/collect/waits/system_calls.h"
#include "daemon/model/waits.h"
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
	uint32_t divisor;

	struct u64map held_stacks; /* The ids that sleeping threads may still be keeping. */
};

static bool is_enabled(const struct config *config)
{
	return config->waits.enabled;
}

static struct sampler_settings settings_of(const struct waits *waits)
{
	const struct config *config = collect_config(waits->collect);

	return (struct sampler_settings){
		.frequency = is_enabled(config) ? config->waits.frequency : 0,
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

static int load(struct waits *waits, struct error *error)
{
	int result;

	waits->stacks = collect_state(waits->collect, &stacks_collector, error);
	if (!waits->stacks)
		return -ENOTSUP;
	waits->program = waits_bpf__open_opts(maps_options(waits->collect));
	if (!waits->program)
		return -ENOMEM;
	describe_system_calls(waits->program->rodata->system_call_kinds);
	result = maps_load(waits->collect, waits->program->skeleton, error);
	if (result < 0)
		return result;
	result = waits_bpf__attach(waits->program);
	if (result < 0)
		return error_set(error, result, "cannot attach the task iterator: %s",
				 strerror(-result));
	return 0;
}

static int start_sampler(struct waits *waits)
{
	struct sampler_settings settings = settings_of(waits);
	struct sampler_setup setup = {
		.collect = waits->collect,
		.link_fd = bpf_link__fd(waits->program->links.sample_thread),
		.pass = &waits->program->bss->pass,
	};

	return sampler_start(&setup, &settings, &waits->sampler);
}

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	struct waits *waits = calloc(1, sizeof(*waits));
	int result;

	if (!waits)
		return -ENOMEM;
	waits->collect = collect;
	waits->divisor = 1;
	result = load(waits, error) ?: start_sampler(waits);
	if (result < 0) {
		stop(waits);
		return result;
	}
	*ret_state = waits;
	return 0;
}

static uint32_t raw_futex(struct dict *dict, const struct wait_record *record)
{
	uint32_t frame = 0;

	if (record->futex_code) {
		struct object file = { .kind = OBJECT_FILE,
				       .key = dict_add_format(dict, RAW_CODE_KEY,
							      (uint64_t)record->futex_code) };

		frame = dict_add_frame(dict,
				       &(struct frame){ .object = dict_add_object(dict, &file),
							.offset = record->futex_offset });
	}
	return dict_add_format(dict, RAW_WAIT_FUTEX, (uint64_t)record->futex_address, frame);
}

static uint32_t labels_of(struct waits *waits, struct interval *interval,
			  const struct wait_record *record)
{
	struct labels labels =
		collect_labels(waits->collect, interval, &record->task, &record->mark);
	const struct wait_facts *facts = &record->facts;

	labels.value[LABEL_CAUSE] =
		dict_add_format(interval->dict, RAW_WAIT_FACTS, facts->state, facts->call,
				facts->file, facts->futex, facts->flags);
	if (record->futex_address && facts->state != WAIT_RUNNABLE)
		labels.value[LABEL_LOCK] = raw_futex(interval->dict, record);
	return dict_add_labels(interval->dict, &labels);
}

static int add_samples(struct waits *waits, const struct wait_harvest *harvest,
		       struct interval *interval)
{
	bool stale = false;

	for (size_t i = 0; i < harvest->totals.count; i++) {
		const struct wait_record *record = intern_data(&harvest->records, i);
		bool known = true;
		struct sample sample = {
			.labels = labels_of(waits, interval, record),
			.stack = stacks_resolve(waits->stacks, interval, record->stack, &known),
			.count = harvest->totals.items[i].count,
			.value = harvest->totals.items[i].ns,
		};

		stale |= !known && record->stack != STACK_ID_LOST;
		if (vec_push(&interval->samples[SIGNAL_WAITS], sample) < 0 ||
		    !u64map_slot(&waits->held_stacks, record->stack))
			return -ENOMEM;
	}
	if (stale)
		sampler_forget_stacks(waits->sampler);
	return 0;
}

static int drain(void *state, uint32_t side, struct interval *interval)
{
	__cleanup(wait_harvest_free) struct wait_harvest harvest = { 0 };
	struct waits *waits = state;

	sampler_harvest(waits->sampler, &harvest);
	/* A whole pass names every id that is still held. Without one, none may be forgotten. */
	if (harvest.passes)
		u64map_free(&waits->held_stacks);
	u64map_foreach(held, &waits->held_stacks)
		stacks_keep(waits->stacks, held->key);

	interval_count(interval, COUNTER_COST, TOPIC, "", harvest.cost_ns);
	interval_count(interval, COUNTER_TALLY, TOPIC, "passes", harvest.passes);
	interval_count(interval, COUNTER_LOSS, TOPIC, "passes_missed", harvest.missed);
	interval_count(interval, COUNTER_LOSS, TOPIC, "passes_failed", harvest.failed);
	interval_count(interval, COUNTER_LOSS, TOPIC, "table_full", harvest.dropped);
	if (harvest.stuck)
		interval_notice(
			interval, TOPIC,
			"the sampling of waits was held up by a process whose memory did not answer");
	return add_samples(waits, &harvest, interval);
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

const struct collector waits_collector = {
	.name = TOPIC,
	.enabled = is_enabled,
	.start = start,
	.drain = drain,
	.reconfigure = reconfigure,
	.throttle = throttle,
	.status = status,
	.stop = stop,
};
