#include "daemon/governor/governor.h"

#include <pthread.h>

#include "lib/log.h"

#define SAVINGS_NS (200 * NS_PER_SEC) /* The budget of this much time can be saved up. */
#define ROUND_NS NS_PER_SEC	      /* Shorter intervals are judged together. */
#define AVERAGE_NS (60 * NS_PER_SEC)  /* The cost that `status` shows fades over this long. */
/* At first the daemon reads every running program once, which no lower rate would spare it. */
#define WARM_UP_NS NS_PER_MIN
#define AIM 0.8 /* Of the budget, when slowing down or speeding up. */
#define MAX_RATE_DIVISOR 16
#define MAX_PROBE_DIVISOR 64
#define FIRST_PAUSE_NS (30 * NS_PER_SEC)
#define LONGEST_PAUSE_NS (16 * NS_PER_MIN)

/* Something that can be slowed: a collector, or one of its probes. */
struct part {
	char collector[16], name[96];
	double cost_ns;		   /* In this round. */
	uint32_t divisor, applied; /* 0: paused. */
	int64_t pause_ns, pause_left_ns;
	bool fixed; /* It cannot be slowed. */
};

struct governor {
	pthread_mutex_t lock;
	governor_throttle_fn throttle;
	void *data;
	double budget;	 /* A fraction of all CPUs. */
	double spent_ns; /* Of the savings. */
	VEC(struct part) parts;

	int64_t age_ns, round_ns;
	double round_process_ns;
	double recent_capacity_ns, recent_kernel_ns, recent_process_ns;
};

int governor_new(governor_throttle_fn throttle, void *data, struct governor **ret)
{
	struct governor *governor = malloc(sizeof(*governor));

	if (!governor)
		return -ENOMEM;
	*governor = (struct governor){ PTHREAD_MUTEX_INITIALIZER, throttle, .data = data };
	*ret = governor;
	return 0;
}

void governor_free(struct governor *governor)
{
	if (governor)
		vec_free(&governor->parts);
	free(governor);
}

void governor_set_budget(struct governor *governor, double percent)
{
	pthread_mutex_lock(&governor->lock);
	governor->budget = percent / 100;
	pthread_mutex_unlock(&governor->lock);
}

/* A sampler gets cheaper in step with its rate. A probe is still entered when it times nothing. */
static bool is_sampler(const struct part *part)
{
	return streq(part->collector, "cpu") || streq(part->collector, "waits");
}

static void add_cost(struct governor *governor, const char *collector, const char *name, double ns)
{
	struct part fresh = { .cost_ns = ns, .divisor = 1, .applied = 1 };

	snprintf(fresh.collector, sizeof(fresh.collector), "%s", collector);
	snprintf(fresh.name, sizeof(fresh.name), "%s", name);
	vec_foreach(part, &governor->parts) {
		if (streq(part->collector, fresh.collector) && streq(part->name, fresh.name)) {
			part->cost_ns += ns;
			return;
		}
	}
	if (vec_push(&governor->parts, fresh) < 0)
		governor->round_process_ns += ns;
}

static void describe(const struct part *part, char *sentence, size_t size)
{
	const char *name = part->name[0] ? part->name : part->collector;
	const char *reason = "to keep profd within its CPU budget";

	if (!part->divisor)
		snprintf(sentence, size, "the governor paused %s %s", name, reason);
	else if (is_sampler(part))
		snprintf(sentence, size,
			 "the governor lowered the %s sampling rate %s; weights make up for it",
			 name, reason);
	else
		snprintf(
			sentence, size,
			"the governor had only a sample of %s timed %s; its durations are estimates",
			name, reason);
}

static bool can_slow(const struct part *part)
{
	return !part->fixed && part->divisor &&
	       !(is_sampler(part) && part->divisor >= MAX_RATE_DIVISOR);
}

/* Rates go first, unless they take under half of the aim and a probe is dearer. */
static struct part *next_to_slow(struct governor *governor, double aim_ns, double least_ns)
{
	struct part *sampler = NULL, *probe = NULL;

	vec_foreach(part, &governor->parts) {
		struct part **dearest = is_sampler(part) ? &sampler : &probe;

		if (can_slow(part) && part->cost_ns > (*dearest ? (*dearest)->cost_ns : least_ns))
			*dearest = part;
	}
	if (sampler && (!probe || sampler->cost_ns >= MIN(aim_ns / 2, probe->cost_ns)))
		return sampler;
	return probe;
}

static void slow_down(struct governor *governor, double cost_ns, double aim_ns)
{
	double excess_ns = cost_ns - aim_ns;
	/* Slowing what costs next to nothing would lose data for no gain. */
	const double worthwhile_ns = MIN(MAX(excess_ns, aim_ns) / 10, cost_ns / 20);
	struct part *part;

	while (excess_ns > 0 && (part = next_to_slow(governor, aim_ns, worthwhile_ns))) {
		if (!is_sampler(part) && part->applied >= MAX_PROBE_DIVISOR) {
			part->pause_ns =
				CLAMP(part->pause_ns * 2, FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
			part->pause_left_ns = part->pause_ns;
			part->divisor = 0;
		} else {
			part->divisor *= 2;
			part->cost_ns /= 2;
		}
		excess_ns -= part->cost_ns;
		/* See what the most sampling achieves before pausing it, or touching another. */
		if (part->divisor >= MAX_PROBE_DIVISOR)
			break;
	}
}

static void speed_up(struct governor *governor, double room_ns)
{
	vec_foreach(part, &governor->parts) {
		while (part->divisor > 1 && part->cost_ns <= room_ns) {
			room_ns -= part->cost_ns;
			part->cost_ns *= 2;
			part->divisor /= 2;
		}
	}
}

static void apply(struct governor *governor, struct part *part)
{
	char sentence[320];

	if (part->divisor == part->applied)
		return;
	if (!governor->throttle(governor->data, part->collector, part->name, part->divisor)) {
		part->fixed = true;
		part->divisor = 1;
		return;
	}
	describe(part, sentence, sizeof(sentence));
	if (part->divisor == 1)
		log_info("%s is back at full strength",
			 part->name[0] ? part->name : part->collector);
	else if (part->applied == 1 || !part->divisor)
		log_warning("%s", sentence);
	part->applied = part->divisor;
}

static void end_round(struct governor *governor, uint32_t cpus)
{
	double allowed = governor->budget * cpus * (double)governor->round_ns;
	double savings = governor->budget * cpus * SAVINGS_NS, cost = 0;
	size_t kept = 0;

	/* The daemon's own work is mostly naming and storing CPU samples. */
	add_cost(governor, "cpu", "", governor->round_process_ns);
	vec_foreach(part, &governor->parts)
		cost += part->cost_ns;
	governor->spent_ns = MAX(governor->spent_ns + cost - allowed, 0);

	vec_foreach(part, &governor->parts) {
		if (governor->budget == 0)
			part->divisor = 1;
		else if (!part->divisor && (part->pause_left_ns -= governor->round_ns) <= 0)
			part->divisor = MAX_PROBE_DIVISOR;
	}
	if (governor->budget == 0) {
		governor->spent_ns = 0;
	} else if (governor->spent_ns > savings) {
		governor->spent_ns = savings;
		slow_down(governor, cost, allowed * AIM);
	} else {
		vec_foreach(part, &governor->parts)
			if (!part->applied && part->divisor)
				part->cost_ns = allowed; /* Not known yet: take no second step. */
		speed_up(governor, allowed * AIM - cost);
	}

	vec_foreach(part, &governor->parts) {
		apply(governor, part);
		part->cost_ns = 0;
		if (part->divisor != 1 || part->fixed)
			governor->parts.items[kept++] = *part;
	}
	governor->parts.count = kept;
	governor->round_ns = 0;
	governor->round_process_ns = 0;
}

void governor_observe(struct governor *governor, struct interval *interval, uint64_t process_ns)
{
	double duration = (double)interval->duration_ns,
	       fade = AVERAGE_NS / (AVERAGE_NS + duration);
	double kernel_ns = 0;

	pthread_mutex_lock(&governor->lock);
	vec_foreach(counter, &interval->counters) {
		if (counter->kind != COUNTER_COST)
			continue;
		add_cost(governor, dict_string(interval->dict, counter->topic),
			 dict_string(interval->dict, counter->name), (double)counter->value);
		kernel_ns += (double)counter->value;
		/* That one runs on a thread of the daemon, and must not count twice. */
		if (streq(dict_string(interval->dict, counter->topic), "waits"))
			process_ns -= MIN(process_ns, counter->value);
	}
	interval_count(interval, COUNTER_COST, "daemon", "", process_ns);
	vec_foreach(part, &governor->parts) {
		char sentence[320];

		if (part->applied == 1)
			continue;
		describe(part, sentence, sizeof(sentence));
		interval_notice(interval, part->collector, sentence);
	}

	governor->recent_capacity_ns =
		governor->recent_capacity_ns * fade + duration * interval->machine.cpus;
	governor->recent_kernel_ns = governor->recent_kernel_ns * fade + kernel_ns;
	governor->recent_process_ns = governor->recent_process_ns * fade + (double)process_ns;
	governor->age_ns += (int64_t)interval->duration_ns;
	if (governor->age_ns > WARM_UP_NS)
		governor->round_process_ns += (double)process_ns;
	governor->round_ns += (int64_t)interval->duration_ns;
	if (!interval->partial && governor->round_ns >= ROUND_NS * 9 / 10)
		end_round(governor, interval->machine.cpus);
	pthread_mutex_unlock(&governor->lock);
}

int governor_status(struct governor *governor, json_t *status)
{
	json_auto_t *slowed = json_array();
	double scale;
	int r = 0;

	pthread_mutex_lock(&governor->lock);
	scale = 100 / MAX(governor->recent_capacity_ns, 1);
	vec_foreach(part, &governor->parts)
		if (r == 0 && part->applied != 1)
			r = json_push(slowed, json_pack("{ss so si}", "collector", part->collector,
							"part", json_clean_string(part->name),
							"divisor", (int)part->applied));
	if (r == 0)
		r = json_object_update_new(
			status,
			json_pack("{sf sf s{sf sO}}", "cpu_percent",
				  (governor->recent_kernel_ns + governor->recent_process_ns) *
					  scale,
				  "kernel_cpu_percent", governor->recent_kernel_ns * scale,
				  "governor", "budget_percent", governor->budget * 100, "slowed",
				  slowed));
	pthread_mutex_unlock(&governor->lock);
	return r < 0 ? -ENOMEM : 0;
}
