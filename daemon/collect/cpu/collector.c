#include "daemon/collect/cpu/collector.h"

#include "daemon/collect/cpu/clock.h"
#include "daemon/collect/cpu/cycles.h"
#include "daemon/collect/sample_table.h"
#include "include/bpf/cpu.h"
#include "lib/file.h"
#include "lib/log.h"
#include "skel/cpu.skel.h"

#define STAT_LIMIT (4 * MIB)
/* An incident takes the rate no higher than this, which is plenty. */
#define MOST_INCIDENT_HZ 999
/* By default the idle rate follows the full one, since a high rate is chosen to see short bursts.
 */
#define IDLE_DIVISOR 5
#define LEAST_IDLE_HZ 19

/* All that decides how the sampler runs. */
struct rates {
	enum cpu_event event;
	uint32_t configured_hz, idle_hz, boost_hz, run_hz, divisor;
	uint32_t factor; /* For an incident. */
};

struct sampler {
	struct collect *collect;
	struct cpu_bpf *bpf;
	struct sample_table table;
	struct cpu_clock clock;
	struct rates rates;
	struct error refusal; /* Of the configuration, after a reload. */
	struct cpu_cycles cycles;
	struct counter_totals totals;
};

static const struct counter_spec counter_specs[CPU_COUNTER_COUNT] = {
	SAMPLE_COUNTER_SPECS("cpu"),
	[CPU_DROPPED] = { COUNTER_LOSS, "cpu", "dropped by the kernel" },
	[CPU_LATE] = { COUNTER_TALLY, "cpu", "timer late" },
	[CPU_COST_NS] = { COUNTER_COST, "cpu", "" },
};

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

/* Turns cycles into time, and tallies how the stack ends. */
static void finish_sample(void *data, struct interval *interval, const struct sample_key *key,
			  struct sample *sample)
{
	struct sampler *sampler = data;

	if (key->extra)
		sample->value =
			cpu_cycles_to_ns(&sampler->cycles, (uint32_t)key->extra - 1, sample->value)
				?: sample->count * NS_PER_SEC / sampler->rates.configured_hz;
	interval_count(interval, COUNTER_TALLY, "stacks",
		       stacks_ending(sampler->table.stacks, key->stack), sample->count);
}

static int drain(void *state, uint32_t side, struct interval *interval)
{
	struct sampler *sampler = state;
	const uint64_t *added = sampler->totals.added;
	int r = maps_read_counters(sampler->bpf->maps.counters, counter_specs, CPU_COUNTER_COUNT,
				   &sampler->totals, interval);

	interval->machine.event =
		dict_add_string(interval->dict, cpu_event_name(sampler->rates.event));
	/* A partial drain is too short to scale cycles by the kernel's ticks of busy time. */
	if (sampler->rates.event == EVENT_CYCLES && !interval->partial &&
	    update_cycles(sampler) < 0)
		interval_notice(interval, "cpu", "busy time was not known, so times are estimates");
	if (perf_events_check(&sampler->clock.events))
		interval_notice(interval, "cpu", "a CPU that came online could not be sampled");
	if (sampler->refusal.message[0])
		interval_notice(interval, "cpu", sampler->refusal.message);
	if (added[CPU_LATE] >= MAX(added[SAMPLES_TAKEN] / 10, 20))
		interval_notice(interval, "cpu",
				"some CPU time has no samples: the timer could not fire, since "
				"interrupts were off or the hypervisor had the CPU");
	return sample_table_drain(&sampler->table, side, interval) < 0 ? -ENOMEM : r;
}

static uint32_t usual_hz(const struct rates *rates)
{
	uint32_t hz = MAX(rates->configured_hz,
			  MIN(rates->configured_hz * rates->factor, MOST_INCIDENT_HZ));

	return rates->divisor ? MAX(hz / rates->divisor, 1) : 0;
}

uint32_t cpu_usual_hz(struct collect *collect)
{
	const struct sampler *sampler = collect_state(collect, &cpu_collector, NULL);

	return sampler ? usual_hz(&sampler->rates) : 0;
}

int64_t cpu_run_sampled_ns(struct collect *collect)
{
	const struct sampler *sampler = collect_state(collect, &cpu_collector, NULL);

	return sampler ? (int64_t)sampler->bpf->bss->run_sampled_ns : 0;
}

/* A cycle counter stands still on an idle CPU by itself, and a rate that was asked for holds. */
static uint32_t idle_hz(const struct rates *rates)
{
	bool asked = rates->boost_hz || rates->run_hz || rates->factor > 1;

	if (rates->event == EVENT_CYCLES || asked || rates->idle_hz >= usual_hz(rates))
		return 0;
	return rates->idle_hz;
}

/* Sets the clock and the program. On failure nothing has changed. */
static int apply(struct sampler *sampler, struct rates rates, struct error *error)
{
	uint32_t kept_hz = rates.boost_hz ?: usual_hz(&rates),
		 event_hz = MAX(kept_hz, rates.run_hz);
	bool new_event = rates.event != sampler->rates.event;
	struct cpu_pace pace = { rates.event, event_hz, idle_hz(&rates) };
	int r = cpu_clock_set(&sampler->clock, pace, error);

	if (r < 0)
		return r;
	sampler->bpf->bss->settings =
		(struct cpu_settings){ event_hz, kept_hz, rates.event == EVENT_CYCLES };
	sampler->rates = rates;
	if (new_event && rates.event == EVENT_CYCLES)
		update_cycles(sampler);
	return 0;
}

static int apply_config(struct sampler *sampler, struct error *error)
{
	const struct config *config = collect_config(sampler->collect);
	struct rates rates = sampler->rates;

	rates.event = config->cpu.event;
	rates.configured_hz = config->cpu.frequency;
	rates.idle_hz = config->cpu.idle_frequency
				?: MAX(config->cpu.frequency / IDLE_DIVISOR, LEAST_IDLE_HZ);
	return apply(sampler, rates, error);
}

int cpu_set_rates(struct collect *collect, uint32_t boost_hz, uint32_t run_hz, struct error *error)
{
	struct sampler *sampler = collect_state(collect, &cpu_collector, error);
	struct rates rates;

	if (!sampler)
		return boost_hz || run_hz ? -ENOTSUP : 0;
	rates = sampler->rates;
	rates.boost_hz = boost_hz;
	rates.run_hz = run_hz;
	return apply(sampler, rates, error);
}

static void apply_or_warn(struct sampler *sampler, struct rates rates)
{
	struct error error = { 0 };

	if (apply(sampler, rates, &error) < 0)
		log_warning("cannot change the sampling rate: %s", error.message);
}

static void throttle(void *state, const char *part, uint32_t divisor)
{
	struct sampler *sampler = state;
	struct rates rates = sampler->rates;

	rates.divisor = divisor;
	apply_or_warn(sampler, rates);
}

static void boost(void *state, uint32_t factor)
{
	struct sampler *sampler = state;
	struct rates rates = sampler->rates;

	rates.factor = factor;
	if (factor != sampler->rates.factor)
		apply_or_warn(sampler, rates);
}

static void reconfigure(void *state)
{
	struct sampler *sampler = state;
	struct error error = { 0 };

	sampler->refusal.message[0] = '\0';
	if (apply_config(sampler, &error) == 0)
		return;
	error_format(&sampler->refusal, "the event and rate are as before the reload: %s",
		     error.message);
	log_warning("%s", sampler->refusal.message);
}

static void status(void *state, json_t *entry)
{
	const struct sampler *sampler = state;
	const char *event = cpu_event_name(sampler->rates.event),
		   *refusal = sampler->refusal.message;
	uint32_t hz = sampler->bpf->bss->settings.kept_hz;
	uint32_t cpus = perf_events_count(&sampler->clock.events);

	json_put(entry, "summary",
		 json_sprintf("%s at %u Hz on %u CPU%s%s%s", event, hz, cpus, cpus == 1 ? "" : "s",
			      refusal[0] ? "; " : "", refusal));
	json_put(entry, "event", json_string(event));
	json_put(entry, "frequency", json_integer(hz));
	json_put(entry, "timer_frequency", json_integer(cpu_clock_hz(&sampler->clock)));
	json_put(entry, "cpus", json_integer(cpus));
	json_put(entry, "precision", json_integer(sampler->clock.events.attr.precise_ip));
	json_put(entry, "taken", json_integer((json_int_t)sampler->totals.total[SAMPLES_TAKEN]));
	json_put(entry, "taken_cost_ns",
		 json_integer((json_int_t)sampler->totals.total[CPU_TAKEN_COST_NS]));
}

static void stop(void *state)
{
	struct sampler *sampler = state;

	cpu_clock_stop(&sampler->clock);
	sample_table_done(&sampler->table);
	cpu_bpf__destroy(sampler->bpf);
	vec_free(&sampler->cycles.cpus);
	free(sampler);
}

DEFINE_CLEANUP(struct sampler *, stop)

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	__cleanup(stopp) struct sampler *sampler = malloc(sizeof(*sampler));
	struct cpu_bpf *bpf;
	int r;

	if (!sampler)
		return -ENOMEM;
	bpf = cpu_bpf__open_opts(maps_options(collect));
	*sampler = (struct sampler){
		.collect = collect,
		.bpf = bpf,
		.table = { collect, SIGNAL_CPU, finish_sample, .data = sampler },
		.rates = { .divisor = 1, .factor = 1 },
	};
	r = bpf ? sample_table_load(&sampler->table, bpf->skeleton, &bpf->bss->sample_table, error)
		: -ENOMEM;
	if (r == 0)
		r = cpu_clock_start(&sampler->clock, collect, bpf);
	if (r == 0)
		r = apply_config(sampler, error);
	if (r == 0)
		r = collect_watch(collect, ring_buffer__epoll_fd(sampler->table.ring),
				  sample_table_read_spills, &sampler->table);
	if (r == 0)
		*ret_state = TAKE(sampler);
	return r;
}

static bool enabled(const struct config *config)
{
	return config->cpu.enabled;
}

static int reload(void *state, struct error *error)
{
	struct sampler *sampler = state;
	int r = loader_reload(sampler->collect->loader, sampler->bpf->skeleton, error);
	COLLECT_LOCKED(sampler->collect);

	return r < 0 ? r : perf_events_reopen(&sampler->clock.events);
}

const struct collector cpu_collector = {
	.name = "cpu",
	.enabled = enabled,
	.start = start,
	.drain = drain,
	.reconfigure = reconfigure,
	.reload = reload,
	.throttle = throttle,
	.boost = boost,
	.status = status,
	.stop = stop,
};
