#include "daemon/governor/governor.h"

#include "lib/lock.h"
#include "lib/log.h"

#define SAVINGS_NS (200 * NS_PER_SEC) /* The budget of this much time can be saved up. */
#define ROUND_NS NS_PER_SEC	      /* Shorter intervals are judged together. */
#define AVERAGE_NS (60 * NS_PER_SEC)  /* The cost that `status` shows fades over this long. */
/* At first the daemon reads every running program once, which no lower rate would spare it. */
#define WARM_UP_NS NS_PER_MIN
#define AIM 0.8 /* Of the budget, when slowing down or speeding up. */
#define INCIDENT_BOOST 3
#define MAX_RATE_DIVISOR 16
#define MAX_PROBE_DIVISOR 64
#define MAX_RUN_DIVISOR 128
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
	bool boost_wanted, boosting;

	struct part member_runs;
	double members_spent_ns;
	/* Naming and storing lag behind sampling, so a run shows in the cost of two rounds. */
	int rounds_with_members, rounds_with_root;
	double usual_cpu_cost; /* That of CPU sampling without runs, in CPUs. */

	int64_t age_ns, round_ns;
	double round_process_ns;
	double recent_capacity_ns, recent_kernel_ns, recent_process_ns;
};

int governor_new(governor_throttle_fn throttle, void *data, struct governor **ret)
{
	struct governor *governor = malloc(sizeof(*governor));

	if (!governor)
		return -ENOMEM;
	*governor = (struct governor){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.throttle = throttle,
		.data = data,
		.member_runs = { "runs", "members", .divisor = 1, .applied = 1 },
	};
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
	LOCKED(&governor->lock);
	governor->budget = percent / 100;
}

void governor_ask_boost(struct governor *governor, bool wanted)
{
	LOCKED(&governor->lock);
	governor->boost_wanted = wanted;
}

uint32_t governor_boost(struct governor *governor)
{
	LOCKED(&governor->lock);
	return governor->boosting ? INCIDENT_BOOST : 1;
}

/* A sampler gets cheaper in step with its rate. A probe is still entered when it times nothing. */
static bool is_sampler(const struct part *part)
{
	return streq(part->collector, "cpu") || streq(part->collector, "waits") ||
	       streq(part->collector, "memory");
}

/* Accounts are exact or missing, so the hooks on processes cannot be slowed, only paused. */
static bool only_pauses(const struct part *part)
{
	return streq(part->collector, "processes");
}

/* Returns NULL if there is no memory. */
static struct part *part_of(struct governor *governor, const char *collector, const char *name)
{
	struct part fresh = { .divisor = 1, .applied = 1 };

	snprintf(fresh.collector, sizeof(fresh.collector), "%s", collector);
	snprintf(fresh.name, sizeof(fresh.name), "%s", name);
	vec_foreach(part, &governor->parts)
		if (streq(part->collector, fresh.collector) && streq(part->name, fresh.name))
			return part;
	return vec_push(&governor->parts, fresh) < 0
		       ? NULL
		       : &governor->parts.items[governor->parts.count - 1];
}

static void add_cost(struct governor *governor, const char *collector, const char *name, double ns)
{
	struct part *part = NULL;

	if (!streq(collector, "runs")) {
		part = part_of(governor, collector, name);
	} else if (streq(name, "members")) {
		part = &governor->member_runs;
		governor->rounds_with_members = 2;
	} else {
		governor->rounds_with_root = 2;
	}
	if (part)
		part->cost_ns += ns;
}

struct sentence {
	char text[320];
};

static struct sentence describe(const struct part *part)
{
	const char *name = part->name[0] ? part->name : part->collector;
	const char *reason = "to keep profd within its CPU budget";
	struct sentence sentence;

	if (streq(part->collector, "runs"))
		snprintf(sentence.text, sizeof(sentence.text),
			 "the governor lowered the rate of members' runs %s", reason);
	else if (!part->divisor)
		snprintf(sentence.text, sizeof(sentence.text), "the governor paused %s %s", name,
			 reason);
	else if (is_sampler(part))
		snprintf(sentence.text, sizeof(sentence.text),
			 "the governor lowered the %s sampling rate %s; weights make up for it",
			 name, reason);
	else
		snprintf(
			sentence.text, sizeof(sentence.text),
			"the governor had only a sample of %s timed %s; its durations are estimates",
			name, reason);
	return sentence;
}

static bool can_slow(const struct part *part)
{
	return !part->fixed && part->divisor &&
	       !(is_sampler(part) && part->divisor >= MAX_RATE_DIVISOR);
}

/* Samplers are slowed first, unless they take under half of the aim and a probe costs more. */
static struct part *next_to_slow(struct governor *governor, double aim_ns, double least_ns)
{
	struct part *sampler = NULL, *probe = NULL;

	vec_foreach(part, &governor->parts) {
		struct part **costliest = is_sampler(part) ? &sampler : &probe;

		if (can_slow(part) &&
		    part->cost_ns > (*costliest ? (*costliest)->cost_ns : least_ns))
			*costliest = part;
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
		if (only_pauses(part) ||
		    (!is_sampler(part) && part->applied >= MAX_PROBE_DIVISOR)) {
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
	if (part->divisor == part->applied)
		return;
	if (!governor->throttle(governor->data, part->collector, part->name, part->divisor)) {
		part->fixed = true;
		part->divisor = 1;
		return;
	}
	if (part->divisor == 1)
		log_info("the governor no longer slows %s%s%s", part->collector,
			 part->name[0] ? ": " : "", part->name);
	else if (part->applied == 1 || !part->divisor)
		log_warning("%s", describe(part).text);
	part->applied = part->divisor;
}

/* Members' runs may go into debt, and are then held back until the budget has paid it off. */
static void govern_runs(struct governor *governor, double allowed_ns, double savings_ns)
{
	struct part *runs = &governor->member_runs;

	governor->members_spent_ns =
		MAX(governor->members_spent_ns + runs->cost_ns - allowed_ns, 0);
	if (governor->budget == 0) {
		governor->members_spent_ns = 0;
		runs->divisor = 1;
	} else if (governor->members_spent_ns > savings_ns) {
		while (runs->cost_ns > allowed_ns * AIM && runs->divisor < MAX_RUN_DIVISOR) {
			runs->divisor *= 2;
			runs->cost_ns /= 2;
		}
	} else if (runs->divisor > 1 && 2 * runs->cost_ns <= allowed_ns * AIM) {
		runs->divisor /= 2;
	}
	apply(governor, runs);
	runs->cost_ns = 0;
}

/* During a run or a boost, CPU sampling is taken to cost what it did before. They pay the rest. */
static void charge_runs(struct governor *governor, struct part *cpu)
{
	double usual_ns = MIN(governor->usual_cpu_cost * (double)governor->round_ns, cpu->cost_ns);

	if (governor->rounds_with_members)
		governor->member_runs.cost_ns += cpu->cost_ns - usual_ns;
	if (governor->rounds_with_members || governor->rounds_with_root)
		cpu->cost_ns = usual_ns;
	governor->rounds_with_members = MAX(governor->rounds_with_members - 1, 0);
	governor->rounds_with_root = MAX(governor->rounds_with_root - 1, 0);
}

/* Half of the savings stay, so that a boost is never what lowers the usual rates afterwards. */
static void govern_boost(struct governor *governor, double cost_ns, double allowed_ns,
			 double savings_ns)
{
	double boosted_ns = governor->boosting ? cost_ns : cost_ns * INCIDENT_BOOST;

	governor->boosting = governor->boost_wanted &&
			     (governor->budget == 0 ||
			      governor->spent_ns + boosted_ns - allowed_ns <= savings_ns / 2);
	vec_foreach(part, &governor->parts)
		governor->boosting &= part->divisor == 1;
}

static void end_round(struct governor *governor, uint32_t cpus)
{
	double allowed = governor->budget * cpus * (double)governor->round_ns;
	double savings = governor->budget * cpus * SAVINGS_NS, cost = 0;
	struct part *cpu = part_of(governor, "cpu", "");
	size_t kept = 0;

	if (!cpu)
		return;
	/* The daemon's own work is mostly naming and storing CPU samples. */
	cpu->cost_ns += governor->round_process_ns;
	charge_runs(governor, cpu);
	govern_runs(governor, allowed, savings);
	vec_foreach(part, &governor->parts)
		cost += part->cost_ns;
	governor->spent_ns = MAX(governor->spent_ns + cost - allowed, 0);

	vec_foreach(part, &governor->parts) {
		if (governor->budget == 0)
			part->divisor = 1;
		else if (!part->divisor && (part->pause_left_ns -= governor->round_ns) <= 0)
			part->divisor = only_pauses(part) ? 1 : MAX_PROBE_DIVISOR;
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

	govern_boost(governor, cost, allowed, savings);
	governor->usual_cpu_cost = cpu->cost_ns / (double)governor->round_ns;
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

	LOCKED(&governor->lock);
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
	vec_foreach(part, &governor->parts)
		if (part->applied != 1)
			interval_notice(interval, part->collector, describe(part).text);
	if (governor->member_runs.applied != 1)
		interval_notice(interval, "cpu", describe(&governor->member_runs).text);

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
}

static int list_if_slowed(json_t *list, const struct part *part)
{
	if (part->applied == 1)
		return 0;
	return json_push(list,
			 json_pack("{ss so si}", "collector", part->collector, "part",
				   json_clean_string(part->name), "divisor", (int)part->applied));
}

int governor_status(struct governor *governor, json_t *status)
{
	json_auto_t *slowed = json_array();
	double scale;
	json_t *fields;

	LOCKED(&governor->lock);
	vec_foreach(part, &governor->parts)
		if (list_if_slowed(slowed, part) < 0)
			return -ENOMEM;
	if (list_if_slowed(slowed, &governor->member_runs) < 0)
		return -ENOMEM;
	scale = 100 / MAX(governor->recent_capacity_ns, 1);
	fields = json_pack("{sf sf s{sf sO sb}}", "cpu_percent",
			   (governor->recent_kernel_ns + governor->recent_process_ns) * scale,
			   "kernel_cpu_percent", governor->recent_kernel_ns * scale, "governor",
			   "budget_percent", governor->budget * 100, "slowed", slowed, "boosting",
			   governor->boosting);
	return json_object_update_new(status, fields) < 0 ? -ENOMEM : 0;
}
