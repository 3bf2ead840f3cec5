#include "daemon/query/limits.h"

#include "lib/heap.h"
#include "lib/json.h"
#include "lib/units.h"

#define USUAL_MEMORY (256 * MIB)
/* A query that took more gives it back at once. The heap keeps free memory only for intervals. */
#define TRIM_AFTER_BYTES MIB
#define QUEUE_PATIENCE_NS (30 * NS_PER_SEC)
#define CANCEL_CHECK_NS (100 * NS_PER_MS)

void query_turns_init(struct query_turns *turns, const struct config *config)
{
	sem_init(&turns->running, 0, MAX_RUNNING_QUERIES);
	sem_init(&turns->large, 0, 1);
	turns->memory = config->query.memory ?: config_scale(config, USUAL_MEMORY);
	turns->time_ns = config->query.timeout;
}

/* 0, -ECANCELED or -ETIME. */
static int await_turn(sem_t *turn, const atomic_bool *cancelled, int64_t deadline_ns)
{
	while (!*cancelled) {
		int64_t next = MIN(clock_ns(CLOCK_MONOTONIC) + CANCEL_CHECK_NS, deadline_ns);
		struct timespec until = { next / NS_PER_SEC, next % NS_PER_SEC };

		if (sem_clockwait(turn, CLOCK_MONOTONIC, &until) == 0)
			return 0;
		if (next == deadline_ns)
			return -ETIME;
	}
	return -ECANCELED;
}

int limits_enter(struct query_limits *limits, struct query_turns *turns,
		 const atomic_bool *cancelled, struct error *error)
{
	int r = await_turn(&turns->running, cancelled,
			   clock_ns(CLOCK_MONOTONIC) + QUEUE_PATIENCE_NS);

	if (r < 0)
		return error_set(error, r, "the daemon is busy with %d other queries; try again",
				 MAX_RUNNING_QUERIES);
	*limits = (struct query_limits){ turns, cancelled, .deadline_ns = INT64_MAX };
	return 0;
}

bool limits_allow(struct query_limits *limits, size_t more)
{
	size_t bytes = limits->measured + limits->charged + limits->json + more;
	struct query_turns *turns = limits->turns;

	limits->peak = MAX(limits->peak, bytes);
	if (!limits->refusal && bytes > turns->memory)
		limits->refusal = -E2BIG;
	if (!limits->refusal && !limits->large && bytes > turns->memory / LARGE_FRACTION) {
		limits->refusal = await_turn(&turns->large, limits->cancelled, limits->deadline_ns);
		limits->large = !limits->refusal;
	}
	return !limits->refusal;
}

static bool meter_json(void *data, ssize_t bytes)
{
	struct query_limits *limits = data;

	if (bytes < 0)
		limits->json -= MIN(limits->json, (size_t)-bytes);
	else if (limits_allow(limits, (size_t)bytes))
		limits->json += (size_t)bytes;
	return !limits->refusal;
}

void limits_start(struct query_limits *limits)
{
	limits->deadline_ns = clock_ns(CLOCK_MONOTONIC) + limits->turns->time_ns;
	json_set_meter(meter_json, limits);
}

int limits_check(struct query_limits *limits, struct error *error)
{
	const struct query_turns *turns = limits->turns;

	limits_allow(limits, 0);
	if (*limits->cancelled)
		return error_set(error, -ECANCELED, "the query was cancelled");
	if (limits->refusal == -E2BIG)
		return error_set(
			error, -E2BIG,
			"this query needs more than %s of memory; ask for a shorter window or "
			"fewer rows, or raise 'memory' under [query] in profd.conf",
			format_size(turns->memory).text);
	if (limits->refusal)
		return error_set(error, -ETIME,
				 "the daemon is busy with other large queries; try again");
	if (clock_ns(CLOCK_MONOTONIC) > limits->deadline_ns)
		return error_set(
			error, -ETIME,
			"this query takes more than %s; ask for a shorter window, or raise "
			"'timeout' under [query] in profd.conf",
			format_duration((uint64_t)turns->time_ns).text);
	return 0;
}

void limits_leave(struct query_limits *limits)
{
	json_set_meter(NULL, NULL);
	if (limits->peak > TRIM_AFTER_BYTES)
		heap_trim();
	if (limits->large)
		sem_post(&limits->turns->large);
	if (limits->turns)
		sem_post(&limits->turns->running);
	*limits = (struct query_limits){ 0 };
}
