/* The CPU collector: sets the sampler's rate, and turns what it counted into samples. */
#include "daemon/collect/cpu/rates.h"
#include "daemon/collect/cpu/cycles.h"
#include "daemon/collect/cpu/events.h"
#include "daemon/collect/stacks/stacks.h"
#include "include/bpf/cpu.h"
#include "lib/file.h"
#include "lib/log.h"
#include "skel/cpu.skel.h"

/* How many rows the daemon keeps for a full map. At a quarter of that it closes the interval. */
#define SPILL_ROWS (32 * KIB)
#define STAT_LIMIT (4 * MIB)

/* Samples that found their map full, counted as the map would have. */
struct spilled {
	struct intern keys;
	VEC(struct cpu_value) values;
	uint64_t lost;
};

struct rates {
	uint32_t boost_hz, run_hz, divisor;
};

struct sampler {
	struct collect *collect;
	struct stacks *stacks;
	struct cpu_bpf *bpf;
	struct ring_buffer *ring;
	struct cpu_events *events;
	enum cpu_event event;
	uint32_t frequency; /* As configured, unless that was refused. */
	struct rates rates;
	struct error refusal; /* Of the configuration, after a reload. */
	struct spilled spilled[2];
	size_t spill_limit;
	struct cpu_cycles cycles;
	struct counter_totals totals;

	/* During a drain. */
	struct interval *interval;
};

static const struct counter_spec counter_specs[CPU_COUNTER_COUNT] = {
	[CPU_TAKEN] = { COUNTER_TALLY, "cpu", "taken" },
	[CPU_MAP_FULL] = { COUNTER_LOSS, "cpu", "map full" },
	[CPU_DROPPED] = { COUNTER_LOSS, "cpu", "dropped by the kernel" },
	[CPU_LATE] = { COUNTER_TALLY, "cpu", "timer late" },
	[CPU_COST_NS] = { COUNTER_COST, "cpu", "" },
};

static const char *event_name(enum cpu_event event)
{
	return event == EVENT_CYCLES ? "cycles" : "cpu-clock";
}

static int on_spill(void *data, void *bytes, size_t size)
{
	const struct cpu_spill *sample = bytes;
	struct sampler *sampler = data;
	struct spilled *spilled = &sampler->spilled[sample->side & 1];
	int64_t id = intern_find(&spilled->keys, &sample->key, sizeof(sample->key));

	if (id < 0 && spilled->values.count < sampler->spill_limit &&
	    vec_reserve(&spilled->values, 1) == 0) {
		id = intern_add(&spilled->keys, &sample->key, sizeof(sample->key));
		if (id >= 0)
			spilled->values.items[spilled->values.count++] = (struct cpu_value){ 0 };
		if (spilled->values.count == sampler->spill_limit / 4)
			collect_drain_soon(sampler->collect);
	}
	if (id < 0) {
		spilled->lost++;
		return 0;
	}
	spilled->values.items[id].count++;
	spilled->values.items[id].weight += sample->weight;
	return 0;
}

static void read_spills(void *data)
{
	struct sampler *sampler = data;

	ring_buffer__consume(sampler->ring);
}

static void spilled_free(struct spilled *spilled)
{
	intern_free(&spilled->keys);
	vec_free(&spilled->values);
	spilled->lost = 0;
}

static int update_cycles(struct sampler *sampler)
{
	size_t cpus = (size_t)MAX(libbpf_num_possible_cpus(), 1);
	__autofree struct cpu_state *states = calloc(cpus, sizeof(*states));
	__autofree uint64_t *cycles = calloc(cpus, sizeof(*cycles));
	__autofree char *stat = NULL;
	int r;

	if (!states || !cycles)
		return -ENOMEM;
	r = bpf_map_lookup_elem(bpf_map__fd(sampler->bpf->maps.states), &(uint32_t){ 0 }, states);
	if (r == 0)
		r = file_read("/proc/stat", STAT_LIMIT, &stat, NULL);
	if (r < 0)
		return r;
	for (size_t cpu = 0; cpu < cpus; cpu++)
		cycles[cpu] = states[cpu].busy_cycles;
	return cpu_cycles_update(&sampler->cycles, stat, cycles, cpus);
}

static uint64_t time_of(const struct sampler *sampler, const struct cpu_key *key,
			const struct cpu_value *value)
{
	uint64_t ns;

	if (!key->cycles_cpu)
		return value->weight;
	ns = cpu_cycles_to_ns(&sampler->cycles, (uint32_t)key->cycles_cpu - 1, value->weight);
	return ns ?: value->count * NS_PER_SEC / sampler->frequency;
}

static int add_sample(struct sampler *sampler, const struct cpu_key *key,
		      const struct cpu_value *value)
{
	struct interval *interval = sampler->interval;
	struct sample sample = {
		.labels = collect_label_set(sampler->collect, interval, &key->labels, &key->mark),
		.stack = stacks_resolve(sampler->stacks, interval, key->stack, NULL),
		.count = value->count,
		.value = time_of(sampler, key, value),
	};

	interval_count(interval, COUNTER_TALLY, "stacks",
		       stacks_ending(sampler->stacks, key->stack), value->count);
	return vec_push(&interval->samples[SIGNAL_CPU], sample);
}

static int drain_rows(struct sampler *sampler, uint32_t side)
{
	__cleanup(mapping_close) struct mapping mapping = { 0 };
	struct cpu_bpf *bpf = sampler->bpf;
	size_t count = MIN(bpf->bss->rows_taken[side], bpf->rodata->row_count);
	int r = count ? mapping_open(&mapping, bpf->maps.cpu_rows) : 0;
	struct cpu_row *rows;

	if (!mapping.data)
		return r;
	rows = (struct cpu_row *)mapping.data + (size_t)side * bpf->rodata->row_count;
	for (size_t i = 0; i < count && r == 0; i++)
		r = add_sample(sampler, &rows[i].key, &rows[i].value);
	memset(rows, 0, count * sizeof(*rows));
	bpf->bss->rows_taken[side] = 0;
	return r;
}

static int drain_spilled(struct sampler *sampler, struct spilled *spilled)
{
	int r = 0;

	read_spills(sampler);
	for (size_t i = 0; i < spilled->values.count && r == 0; i++)
		r = add_sample(sampler, intern_data(&spilled->keys, i), &spilled->values.items[i]);
	interval_count(sampler->interval, COUNTER_LOSS, "cpu", counter_specs[CPU_MAP_FULL].name,
		       spilled->lost);
	spilled_free(spilled);
	return r;
}

static bool timer_was_often_late(const struct counter_totals *totals)
{
	return totals->added[CPU_LATE] >= MAX(totals->added[CPU_TAKEN] / 10, 20);
}

static int drain(void *state, uint32_t side, struct interval *interval)
{
	struct sampler *sampler = state;
	struct cpu_bpf *bpf = sampler->bpf;
	int from_map, from_spills, from_counters;

	sampler->interval = interval;
	interval->machine.event = dict_add_string(interval->dict, event_name(sampler->event));
	if (sampler->event == EVENT_CYCLES && !interval->partial && update_cycles(sampler) < 0)
		interval_notice(interval, "cpu", "busy time was not known, so times are estimates");
	if (cpu_events_check(sampler->events))
		interval_notice(interval, "cpu", "a CPU that came online could not be sampled");
	if (sampler->refusal.message[0])
		interval_notice(interval, "cpu", sampler->refusal.message);
	from_counters = maps_read_counters(bpf->maps.counters, counter_specs, CPU_COUNTER_COUNT,
					   &sampler->totals, interval);
	if (timer_was_often_late(&sampler->totals))
		interval_notice(interval, "cpu",
				"some CPU time has no samples: the timer could not fire, since "
				"interrupts were off or the hypervisor had the CPU");
	from_map = drain_rows(sampler, side);
	from_spills = drain_spilled(sampler, &sampler->spilled[side]);
	return from_map ?: from_spills ?: from_counters;
}

/* Sets the events and the program. On failure nothing has changed. */
static int apply(struct sampler *sampler, enum cpu_event event, uint32_t frequency,
		 struct rates rates, struct error *error)
{
	struct cpu_settings *settings = &sampler->bpf->bss->settings;
	uint32_t governed = rates.divisor ? MAX(frequency / rates.divisor, 1) : 0;
	uint32_t kept_hz = collect_config(sampler->collect)->cpu.enabled ? governed : 0;
	uint32_t event_hz;
	int r;

	kept_hz = rates.boost_hz ?: kept_hz;
	event_hz = MAX(kept_hz, rates.run_hz);
	r = cpu_events_set(sampler->events, event, event_hz, error);
	if (r < 0)
		return r;
	settings->event_hz = event_hz;
	settings->kept_hz = kept_hz;
	sampler->frequency = frequency;
	sampler->rates = rates;
	if (event != sampler->event) {
		sampler->event = event;
		if (event == EVENT_CYCLES)
			update_cycles(sampler);
	}
	return 0;
}

static int apply_config(struct sampler *sampler, struct error *error)
{
	const struct config *config = collect_config(sampler->collect);

	return apply(sampler, config->cpu.event, config->cpu.frequency, sampler->rates, error);
}

int cpu_set_rates(struct collect *collect, uint32_t boost_hz, uint32_t run_hz, struct error *error)
{
	struct sampler *sampler = collect_state(collect, &cpu_collector, error);

	if (!sampler)
		return -ENOTSUP;
	return apply(sampler, sampler->event, sampler->frequency,
		     (struct rates){ boost_hz, run_hz, sampler->rates.divisor }, error);
}

static void throttle(void *state, const char *part, uint32_t divisor)
{
	struct sampler *sampler = state;
	struct rates rates = sampler->rates;
	struct error error = { 0 };
	int r;

	rates.divisor = divisor;
	r = apply(sampler, sampler->event, sampler->frequency, rates, &error);
	if (r < 0)
		log_warning("cannot change the sampling rate: %s", error_text(&error, r));
}

static void reconfigure(void *state)
{
	struct sampler *sampler = state;
	struct error error = { 0 };
	int r = apply_config(sampler, &error);

	sampler->refusal.message[0] = '\0';
	if (r < 0) {
		error_format(&sampler->refusal, "the event and rate are as before the reload: %s",
			     error_text(&error, r));
		log_warning("%s", sampler->refusal.message);
	}
}

static void status(void *state, json_t *entry)
{
	struct sampler *sampler = state;
	uint32_t hz = sampler->bpf->bss->settings.kept_hz;
	uint32_t cpus = cpu_events_count(sampler->events);
	const char *refusal = sampler->refusal.message;

	json_put(entry, "summary",
		 json_sprintf("%s at %u Hz on %u CPU%s%s%s", event_name(sampler->event), hz, cpus,
			      cpus == 1 ? "" : "s", refusal[0] ? "; " : "", refusal));
	json_put(entry, "event", json_string(event_name(sampler->event)));
	json_put(entry, "frequency", json_integer(hz));
	json_put(entry, "cpus", json_integer(cpus));
	json_put(entry, "precision", json_integer(cpu_events_precision(sampler->events)));
	json_put(entry, "taken", json_integer((json_int_t)sampler->totals.total[CPU_TAKEN]));
	json_put(entry, "taken_cost_ns",
		 json_integer((json_int_t)sampler->totals.total[CPU_TAKEN_COST_NS]));
}

static void stop(void *state)
{
	struct sampler *sampler = state;

	cpu_events_free(sampler->events);
	ring_buffer__free(sampler->ring);
	cpu_bpf__destroy(sampler->bpf);
	spilled_free(&sampler->spilled[0]);
	spilled_free(&sampler->spilled[1]);
	vec_free(&sampler->cycles.cpus);
	free(sampler);
}

DEFINE_CLEANUP(struct sampler *, stop)

static int load(struct sampler *sampler, struct error *error)
{
	const struct config *config = collect_config(sampler->collect);
	uint32_t entries = config->cpu.entries ?: stacks_per_cpu_size(config, KIB, 16 * KIB, 512);
	uint32_t ring = stacks_per_cpu_size(config, 64 * KIB, MIB, 64 * KIB);
	struct cpu_bpf *bpf = sampler->bpf = cpu_bpf__open_opts(maps_options(sampler->collect));
	int r;

	if (!bpf)
		return -errno;
	sampler->spill_limit = config_scale(config, SPILL_ROWS);
	bpf->bss->settings.wake_bytes = ring / 4;
	bpf->rodata->row_count = entries;
	bpf->rodata->index_count = 2 * entries;
	bpf_map__set_max_entries(bpf->maps.cpu_rows, 2 * entries);
	bpf_map__set_max_entries(bpf->maps.cpu_index, 2 * entries);
	bpf_map__set_max_entries(bpf->maps.spills, ring);
	r = maps_load(sampler->collect, bpf->skeleton, error);
	if (r < 0)
		return r;
	sampler->ring = ring_buffer__new(bpf_map__fd(bpf->maps.spills), on_spill, sampler, NULL);
	if (!sampler->ring)
		return -errno;
	return cpu_events_new(bpf_program__fd(bpf->progs.on_sample), &sampler->events);
}

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	__cleanup(stopp) struct sampler *sampler = calloc(1, sizeof(*sampler));
	int r;

	if (!sampler)
		return -ENOMEM;
	sampler->collect = collect;
	sampler->rates.divisor = 1;
	sampler->stacks = collect_state(collect, &stacks_collector, error);
	if (!sampler->stacks)
		return -ENOTSUP;
	r = load(sampler, error);
	if (r == 0)
		r = apply_config(sampler, error);
	if (r == 0)
		r = collect_watch(collect, ring_buffer__epoll_fd(sampler->ring), read_spills,
				  sampler);
	if (r == 0)
		r = cpu_events_watch(sampler->events, collect);
	if (r == 0)
		*ret_state = TAKE(sampler);
	return r;
}

static bool enabled(const struct config *config)
{
	return config->cpu.enabled;
}

const struct collector cpu_collector = {
	.name = "cpu",
	.enabled = enabled,
	.start = start,
	.drain = drain,
	.reconfigure = reconfigure,
	.throttle = throttle,
	.status = status,
	.stop = stop,
};
