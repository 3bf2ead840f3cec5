#include "daemon/server/methods/latency_absence.h"

#include "daemon/collect/latency/list.h"

#define MAX_RELATED 5
#define MIN_WORD_LENGTH 3

struct relative {
	const struct probe_stats *probe;
	size_t likeness;
};

/* The letters in those words of `name`, between underscores, that occur in `other`. */
static size_t words_found(const char *name, const char *other)
{
	size_t letters = 0;

	while (*name) {
		size_t length = strcspn(name, "_:");

		if (length >= MIN_WORD_LENGTH && memmem(other, strlen(other), name, length))
			letters += length;
		name += length + (name[length] != '\0');
	}
	return letters;
}

static int compare_relatives(const void *left, const void *right)
{
	const struct relative *a = left, *b = right;

	if (a->likeness != b->likeness)
		return COMPARE(b->likeness, a->likeness);
	return COMPARE(b->probe->fired, a->probe->fired);
}

/* The calls that did fire and share a word with this one: ext4_sync_file for nfs_fsync. */
static int put_related(json_t *rows, const struct latency *latency)
{
	const char *wanted = latency->request.name;
	struct query *query = latency->query;
	ARRAY(struct relative) relatives = { 0 };

	vec_foreach(probe, &latency->probes) {
		const char *name = dict_string(query->dict, probe->name);
		struct relative relative = { probe, words_found(wanted, name) +
							    words_found(name, wanted) };

		if (!probe->chosen && probe->fired && relative.likeness &&
		    array_push(query->pool, &relatives, relative) < 0)
			return -ENOMEM;
	}
	vec_sort(&relatives, compare_relatives);
	relatives.count = MIN(relatives.count, MAX_RELATED);
	vec_foreach(each, &relatives)
		APPEND(rows, STRING("name", query, each->probe->name),
		       NUMBER("count", each->probe->fired));
	return 0;
}

/* What the whole store recalls of a name. */
struct history {
	struct query *query;
	const char *name;
	int64_t since_ns, until_ns; /* The first and last that it was watched. */
};

static int add_history(void *data, const struct interval *interval)
{
	struct history *history = data;

	vec_foreach(counter, &interval->counters)
		if (counter->kind == COUNTER_PROBE &&
		    streq(dict_string(interval->dict, counter->topic), history->name)) {
			history->since_ns = history->since_ns ?: interval->start_ns;
			history->until_ns = interval->end_ns;
		}
	return query_check(history->query, NULL);
}

static json_t *watched_sentence(const struct latency *latency, const struct probe_stats *probe)
{
	const char *name = dict_string(latency->query->dict, probe->name);
	const struct histogram *faster = &latency->faster.histogram;

	if (faster->count)
		return json_sprintf("No call to %s was slower than %s: the slowest of %s took %s.",
				    name, format_duration(latency->request.slower_than_ns).text,
				    format_count(faster->count).text,
				    format_duration(faster->max_ns).text);
	if (probe->fired)
		return json_sprintf("No calls to %s match the filter, out of %s.", name,
				    format_count(probe->fired).text);
	return json_sprintf("No calls to %s, which was watched for %s of this window.", name,
			    format_duration(probe->watched_ns).text);
}

/* `now` is the live entry of the probe, or NULL. */
static json_t *unwatched_sentence(const char *name, const json_t *now,
				  const struct history *history)
{
	const char *state = json_text(now, "state");

	if (history->until_ns)
		return json_sprintf(
			"The call %s was not watched then. It was watched between %s and %s.", name,
			format_time(history->since_ns).text, format_time(history->until_ns).text);
	if (streq(state, "available"))
		return json_sprintf(
			"The call %s was not watched then. 'profctl probe add %s' watches it.",
			name, json_text(now, "spec"));
	if (streq(state, "watched"))
		return json_sprintf("The call %s was not watched then, though it is now.", name);
	return json_sprintf("The call %s was not watched then. Its probe is %s: %s.", name, state,
			    json_text(now, "reason"));
}

static int refuse_unknown(const struct latency *latency, const json_t *probes, struct error *error)
{
	struct nearest nearest = { .typed = latency->request.name };
	const char *advice = probes ? "'profctl probe list' shows those that can be watched"
				    : "'profctl latency' lists those that were watched";
	const json_t *entry;
	size_t i;

	vec_foreach(probe, &latency->probes)
		nearest_offer(&nearest, dict_string(latency->query->dict, probe->name));
	json_array_foreach(probes, i, entry) {
		const char *name = json_text(entry, "name");

		/* If a probe's SPEC was given, suggest its name. */
		if (streq(json_text(entry, "spec"), latency->request.name)) {
			nearest.best = name;
			break;
		}
		nearest_offer(&nearest, name);
	}
	return error_set(error, -ENOENT, "no call named '%s' is known; %s", nearest.typed,
			 did_you_mean(latency->query, &nearest, advice));
}

static const json_t *find_live(const json_t *probes, const char *name)
{
	const json_t *entry, *available = NULL;
	size_t i;

	json_array_foreach(probes, i, entry) {
		if (!streq(json_text(entry, "name"), name))
			continue;
		if (!streq(json_text(entry, "state"), "available"))
			return entry;
		available = entry;
	}
	return available;
}

static int explain_unwatched(const struct request *request, const struct latency *latency,
			     json_t *reply, struct error *error)
{
	struct history history = { .query = latency->query, .name = latency->request.name };
	struct scan scan = { .each = add_history, .data = &history };
	json_auto_t *probes = NULL;
	struct error ignored;
	const json_t *now;
	int r;

	if (request->services->collect)
		latency_list(request->services->collect, NULL, &probes, &ignored);
	now = find_live(probes, history.name);
	query_reach(history.query, &scan.since_ns, &scan.until_ns);
	r = query_read(history.query, &scan, error);
	if (r < 0)
		return r;
	if (!now && !history.until_ns)
		return refuse_unknown(latency, probes, error);
	PUT(reply, FIELD("empty", unwatched_sentence(history.name, now, &history)),
	    TEXT("absence", "not_watched"));
	return 0;
}

int explain_absence(const struct request *request, const struct latency *latency, json_t *reply,
		    struct error *error)
{
	const struct probe_stats *probe = latency_probe(latency);
	int r = 0;

	if (probe->stats.histogram.count || probe->stats.in_flight)
		return 0;
	if (probe->fired || probe->watched_ns)
		PUT(reply, FIELD("empty", watched_sentence(latency, probe)),
		    TEXT("absence", probe->fired ? "filtered" : "no_calls"));
	else
		r = explain_unwatched(request, latency, reply, error);
	return r < 0 ? r : put_related(put_list(reply, "related"), latency);
}
